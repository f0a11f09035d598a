#!/usr/bin/env bash
# Runs a bundle on the first visible GPU, and fails if there is none. Arguments go to the benchmarks.
set -euo pipefail
cd "$(dirname "$0")"
export BATCHWIRE_TEST_GPU=1 PYTHONPATH=$PWD/site LD_LIBRARY_PATH=$PWD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
# JAX would take most of the device for itself.
export XLA_PYTHON_CLIENT_PREALLOCATE=false

./example
if [[ $* == --small ]]; then
    echo "SKIPPED all tests but those of uploads: this is only a check of the bundle"
    ./tests uploads::
else
    ./tests
fi
if command -v compute-sanitizer >/dev/null; then
    for tool in memcheck racecheck synccheck initcheck; do
        compute-sanitizer --tool $tool --error-exitcode 1 --target-processes application-only \
            ./tests --test-threads 1 decoding:: malformed:: sampling::
    done
else
    echo 'SKIPPED the tests under compute-sanitizer: it is not on PATH'
fi
if python3 -c 'import numpy, pytest' 2>/dev/null; then
    # One test imports Ray, which must not start itself.
    RAY_ENABLE_AUTO_CONNECT=0 python3 -m pytest --quiet -ra -p no:cacheprovider python-tests
else
    echo 'SKIPPED the Python tests: python3 has no NumPy or no pytest'
fi
./benchmark recordings "$@"
if python3 -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then
    python3 beside_torch.py ./libplugin.so
    python3 train.py recordings "$@"
else
    echo 'SKIPPED the tests and benchmarks beside PyTorch: python3 has none that can use this GPU'
fi
