# shellcheck shell=bash
need_packages shellcheck
need_python tests tests/setup/requirements.txt
{ cargo fmt --version && cargo clippy --version; } &>/dev/null || rustup component add clippy rustfmt

cargo fmt --all --check
rustfmt --check --edition 2024 tests/install/*/src/main.rs
cargo clippy --locked --workspace --all-targets --features candle -- --deny warnings
RUSTDOCFLAGS='--deny warnings' cargo doc --locked --no-deps --lib --features candle
git ls-files -z '*.sh' '*/run' | xargs -0 shellcheck --external-sources
ruff check .
ruff format --check .
git ls-files -z '*.py' ':!tests' ':!*/tests/*' | xargs -0 mypy
