# shellcheck shell=bash
# The program's files and RLlib's payloads, against both major versions of NumPy.
# Built as `cargo test` builds it, so that nothing is compiled twice.
cargo test --locked --quiet --no-run
program=target/debug/batchwire

need_python tests tests/setup/requirements.txt
python tests/cli/interop.py "$program"
need_python numpy1 tests/cli/numpy1.txt
python tests/cli/interop.py "$program"
