# shellcheck shell=bash
# The one build of the workspace that the stages share. Sourced, from the repository root.

# in_workspace COMMAND OPTION...: runs that cargo command on the shared build. Choose targets with
# the options, and never packages: they would change the features of the dependencies, and cargo
# would compile those and all of our crates again.
in_workspace() {
    # No test needs speed from liblz4, or links zstd. pyo3 would be compiled for each Python it found.
    CFLAGS=-O0 PYO3_NO_PYTHON=1 \
        cargo "$1" --locked --workspace --exclude batchwire-tsan --features candle,loom \
        --config "target.$(rustc --print host-tuple).zstd.rustc-link-lib=[]" "${@:2}"
}

# need_built OPTION...: builds those targets into target/debug.
need_built() {
    # With a test among the targets, the dependencies get the features that they have for tests.
    in_workspace build --quiet --test exchange "$@"
}

# need_programs: builds the CLI and the tests' programs into target/debug.
need_programs() {
    need_built --bin={batchwire,check_uart,checkpoint}
}

# check_workspace OPTION...: lints those targets of every package, with every feature.
check_workspace() {
    RUSTC_WORKSPACE_WRAPPER=$PWD/tests/setup/check-only need_built --all-features "$@"
}

# need_double: builds the test double of the CUDA driver, and lets programs find it as device 0.
need_double() {
    need_packages g++
    cuda-adapter/tests/double/build.sh target/tmp/cuda-double
    export LD_LIBRARY_PATH=$PWD/target/tmp/cuda-double CUDA_VISIBLE_DEVICES=0
}
