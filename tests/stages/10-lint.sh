# shellcheck shell=bash
need_packages shellcheck
need_python tests tests/setup/requirements.txt

cargo fmt --all --check
cargo clippy --locked --workspace --all-targets --features candle -- --deny warnings
RUSTDOCFLAGS='--deny warnings' cargo doc --locked --no-deps --lib --features candle
git ls-files -z '*.sh' '*/run' | xargs -0 shellcheck --external-sources
ruff check .
ruff format --check .
git ls-files -z '*.py' ':!tests' ':!*/tests/*' | xargs -0 mypy
