# shellcheck shell=bash
need_packages g++
cargo test --locked --package batchwire-cuda
