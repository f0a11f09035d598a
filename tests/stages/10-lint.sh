# shellcheck shell=bash
need_packages shellcheck
need_python tests tests/setup/requirements.txt
{ cargo fmt --version && cargo clippy --version; } &>/dev/null || rustup component add clippy rustfmt

cargo fmt --all --check
rustfmt --check --edition 2024 tests/install/*/src/main.rs
check_workspace --all-targets
git ls-files -z '*.sh' '*/run' tests/setup/{check-only,emulate-avx512,loopback-ray,no-cc} tests/release/rustdoc |
    xargs -0 shellcheck --external-sources
ruff check .
ruff format --check .
git ls-files -z '*.py' ':!tests' ':!*/tests/*' | xargs -0 mypy

python tests/manual/pages.py
python benches/chart.py --check
