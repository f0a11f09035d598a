# shellcheck shell=bash
# The README's main command, on its own game and on a file.
need_python tests tests/setup/requirements.txt
run_example ../README.md batchwire | tee target/pipeline.txt
grep -q 'checked every byte of 512000 rows' target/pipeline.txt
grep -qE 'reward +[1-9]' target/pipeline.txt

python -c 'import numpy; numpy.save("target/rows.npy", numpy.arange(70_000).reshape(-1, 7))'
target/debug/examples/pipeline target/rows.npy | grep 'checked every byte of 10000 rows'
