# shellcheck shell=bash
cargo test --locked --features loom --test dealloc_loom --test pool_loom
