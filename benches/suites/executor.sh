# shellcheck shell=bash
cargo run --quiet --locked --profile bench --package batchwire-benches --features candle --bin executor

# Each run of the trainer fails unless its reloaded policy passes.
trainer=(--quiet --locked --profile bench --features candle --example cartpole)
cargo build "${trainer[@]}"
echo '| seed | seconds (target: under 120) | steps | average of the greedy policy |'
echo '|---|---|---|---|'
for seed in {0..9}; do
    started=$(date +%s%N)
    said=$(cargo run "${trainer[@]}" -- --seed "$seed")
    tenths=$((($(date +%s%N) - started) / 100000000))
    steps=$(grep -oP '^step +\K[0-9]+' <<<"$said" | tail -1)
    echo "| $seed | $((tenths / 10)).$((tenths % 10)) | $steps | $(grep -oP 'averages \K\S+' <<<"$said") |"
done
echo
