#!/usr/bin/env bash
# Runs a bundle on the first visible GPU, and fails if there is none. Arguments go to the benchmark.
set -euo pipefail
cd "$(dirname "$0")"
./example
BATCHWIRE_TEST_GPU=1 ./tests
if python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    python3 beside_torch.py ./libplugin.so
else
    echo 'SKIPPED the tests beside PyTorch: python3 has none that can use this GPU'
fi
./benchmark "$@"
