# shellcheck shell=bash
# The program's files and RLlib's payloads, against both major versions of NumPy.
need_programs
program=target/debug/batchwire

need_python tests tests/setup/requirements.txt
python tests/cli/interop.py "$program"
need_python numpy1 tests/cli/numpy1.txt
python tests/cli/interop.py "$program"
