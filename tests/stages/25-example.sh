# shellcheck shell=bash
# The README's main command, on its own game and on a file.
need_python tests tests/setup/requirements.txt
run_example ../README.md batchwire | tee target/pipeline.txt
grep -q 'checked every byte of 128000 rows' target/pipeline.txt
grep -qE 'reward was [1-9]' target/pipeline.txt
# Sizes are the same on every machine, and speeds are not.
grep -qE '^batchwire / liblz4 +[1-9]\.[0-9]+x( +[0-9.]+x){2}$' target/pipeline.txt

# A newcomer waits for all that it builds.
cargo tree --locked --package batchwire-pipeline --prefix none >target/pipeline-tree.txt
if grep -E '^(npyz|proptest|rand|clap) ' target/pipeline-tree.txt; then exit 1; fi

python -c 'import numpy; numpy.save("target/rows.npy", numpy.arange(70_000).reshape(-1, 7))'
target/debug/examples/pipeline target/rows.npy | grep 'checked every byte of 10000 rows'
