# shellcheck shell=bash
# The executor's trainer, and its checkpoints against Python's safetensors.
run_example executor.md 'The executor'

need_programs
need_python tests tests/setup/requirements.txt
python tests/executor/checkpoints.py target/debug/checkpoint
