# shellcheck shell=bash
unoptimised
need_packages g++
cargo test --locked --package batchwire-cuda

# The examples of the crate and its manual open a device as any program does.
cuda-adapter/tests/double/build.sh target/tmp/cuda-double
LD_LIBRARY_PATH=$PWD/target/tmp/cuda-double CUDA_VISIBLE_DEVICES=0 RUSTDOCFLAGS='--cfg has_driver' \
    cargo test --locked --package batchwire-cuda --doc
