# shellcheck shell=bash
cargo test --locked --package batchwire-tests --features loom --test dealloc_loom --test pool_loom
