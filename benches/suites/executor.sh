# shellcheck shell=bash
# In one build, so that candle is compiled once.
cargo build --quiet --locked --profile bench --package batchwire --package batchwire-benches \
    --features candle --bin executor --example cartpole
built=${CARGO_TARGET_DIR:-target}/release
"$built/executor"

# Each run of the trainer fails unless its reloaded policy passes.
echo '| seed | seconds (target: under 120) | steps | average of the greedy policy |'
echo '|---|---|---|---|'
for seed in {0..39} 1729; do
    started=$(date +%s%N)
    said=$("$built/examples/cartpole" --seed "$seed")
    tenths=$((($(date +%s%N) - started) / 100000000))
    steps=$(grep -oP '^step +\K[0-9]+' <<<"$said" | tail -1)
    echo "| $seed | $((tenths / 10)).$((tenths % 10)) | $steps | $(grep -oP 'averages \K\S+' <<<"$said") |"
done
echo
