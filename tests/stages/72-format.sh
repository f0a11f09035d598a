# shellcheck shell=bash
# A reader made from docs/format.md alone, on the stored files and on what the program writes.
need_programs
need_python tests tests/setup/requirements.txt
python tests/format/check.py target/debug/batchwire
