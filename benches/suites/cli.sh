# shellcheck shell=bash
need_packages lz4 time
need_recordings
cargo build --quiet --locked --release --package batchwire-cli
python benches/cli.py target/release/batchwire "$RECORDINGS"
