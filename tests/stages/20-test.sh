# shellcheck shell=bash
# All that `cargo test` runs but the examples in the docs, and with it the executor on candle and the
# model checks on loom.
need_packages lz4
need_python tests tests/setup/requirements.txt
in_workspace test --tests --exclude batchwire-cuda
