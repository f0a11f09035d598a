# shellcheck shell=bash
# Builds the package for a test stage or a benchmark. Sourced, from the repository root.

# need_wheel PROFILE: builds the wheel, and puts its contents on PYTHONPATH. Puts pytest and the
# peers on PATH.
need_wheel() {
    local folder=$PWD/target/python/$1
    need_python python std-adapter/python/tests/requirements.txt
    rm -rf "$folder"
    # The package's tests spend little of their time in the std adapter.
    maturin build --quiet --locked --profile "$1" --compatibility linux --compression-method stored \
        --config profile.dev.package.batchwire.opt-level=0 \
        --manifest-path std-adapter/python/Cargo.toml --out "$folder/wheel"
    pip install --quiet --disable-pip-version-check --root-user-action ignore --no-deps --no-index \
        --target "$folder/site" "$folder"/wheel/*-abi3-*.whl
    export PYTHONPATH=$folder/site
}

# test_on_the_double PYTHON: runs the package's GPU tests over the test double of the driver.
test_on_the_double() {
    need_packages g++
    cuda-adapter/tests/double/build.sh target/tmp/cuda-double
    LD_LIBRARY_PATH=$PWD/target/tmp/cuda-double CUDA_VISIBLE_DEVICES=0,1 \
        "$1" -m pytest --quiet -ra -p no:cacheprovider -W error cuda-adapter/tests/python
}
