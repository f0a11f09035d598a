# shellcheck shell=bash
# The CUDA adapter in someone else's crate, on the oldest Rust, over the test double.
need_packages g++
need_oldest_rust
source tests/install/outside.sh
cuda-adapter/tests/double/build.sh target/tmp/cuda-double

enter_crate cuda cuda.md 'Setting up'
cargo build --quiet --release
LD_LIBRARY_PATH=$checkout/target/tmp/cuda-double CUDA_VISIBLE_DEVICES=0 \
    "$CARGO_TARGET_DIR/release/cuda-user"
