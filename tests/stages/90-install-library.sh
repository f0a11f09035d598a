# shellcheck shell=bash
# The library in someone else's crate, on the oldest Rust: from git, and from its packages.
need_packages python3
source tests/install/outside.sh

# Packaging crates that depend on each other takes a later cargo than using them does.
(cd "$repository" && CARGO_TARGET_DIR=target CARGO_TERM_QUIET=true run_documented 'From packages')
mkdir "$outside/crates"
for package in "$repository"/target/package/*.crate; do
    tar -xzf "$package" -C "$outside/crates"
done
python3 tests/install/packaged.py "$outside"/crates/*

need_oldest_rust
enter_crate library install.md 'The library'
cargo run --quiet --release
dependencies=$(cargo tree --prefix none)
if grep -E '^(candle|clap|cust|gemm|indicatif|numpy|pyo3|rayon|serialport|zip)' <<<"$dependencies"; then
    echo "error: the library brings what only the CLI, Python, CUDA or candle needs" >&2
    exit 1
fi

enter_crate library install.md 'From packages'
mv "$outside/crates" .
cargo run --quiet --release
