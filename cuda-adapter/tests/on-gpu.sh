#!/usr/bin/env bash
# Runs a bundle on the first visible GPU, and fails if there is none. Arguments go to the benchmark.
set -euo pipefail
cd "$(dirname "$0")"
./example
BATCHWIRE_TEST_GPU=1 ./tests
./benchmark "$@"
