# shellcheck shell=bash
# The fuzz targets compile. Nothing is linked, so this needs neither libFuzzer nor a sanitizer.
cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
cargo clippy --locked --manifest-path tests/fuzz/Cargo.toml --target-dir target \
    --no-default-features -- --deny warnings
