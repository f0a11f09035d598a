# shellcheck shell=bash
unoptimised
cargo test --locked --features loom --test dealloc_loom --test pool_loom
