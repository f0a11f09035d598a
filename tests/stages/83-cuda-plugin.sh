# shellcheck shell=bash
need_packages python3
need_built --example plugin
need_double
python3 cuda-adapter/tests/plugin/load.py target/debug/examples/libplugin.so
