# shellcheck shell=bash
need_packages lz4
need_python tests tests/setup/requirements.txt
cargo test --locked
