#!/usr/bin/env bash
# `bundle.sh FOLDER [PROFILE]` builds the tests, the example and the benchmark into FOLDER. Copy that
# to a machine with a GPU, and run FOLDER/run there: it needs no Rust, no toolkit and no checkout.
set -euo pipefail
folder=$(realpath -m "${1:?usage: bundle.sh FOLDER [PROFILE]}")
profile=${2:-bench}
cd "$(dirname "$0")/../.."
mkdir -p "$folder"

built=$(cargo build --locked --profile "$profile" --message-format json-render-diagnostics \
    --package batchwire-cuda --test gpu --example gpu_pipeline --example plugin --bench cuda)

# take TARGET NAME: copies a target's program, less the hash that cargo may have given it.
take() {
    cp "$(grep -oP "\"executable\":\"\K[^\"]*/$1(-[0-9a-f]+)?(?=\")" <<<"$built")" "$folder/$2"
}
take gpu tests
take gpu_pipeline example
take cuda benchmark
cp "$(grep -oP '"\K[^"]*/libplugin\.so(?=")' <<<"$built")" cuda-adapter/tests/plugin/beside_torch.py "$folder"
cp cuda-adapter/tests/on-gpu.sh "$folder/run"
