# shellcheck shell=bash
unoptimised
need_packages g++ python3
cargo build --locked --package batchwire-cuda --example plugin
cuda-adapter/tests/double/build.sh target/tmp/cuda-double
export LD_LIBRARY_PATH=$PWD/target/tmp/cuda-double CUDA_VISIBLE_DEVICES=0
python3 cuda-adapter/tests/plugin/load.py target/debug/examples/libplugin.so
