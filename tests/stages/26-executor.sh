# shellcheck shell=bash
# What `cargo test` leaves out of the executor: candle, the trainer, and Python's safetensors.
unoptimised
cargo test --locked --features candle --test executor --test executor_threads
cargo test --locked --features candle --doc executor | tee target/executor-docs.txt
grep -q 'manuals::Executor .* ok$' target/executor-docs.txt
run_example executor.md 'The executor'

# The tests' build has made the program.
need_python executor tests/executor/requirements.txt
python tests/executor/checkpoints.py target/debug/checkpoint
