# shellcheck shell=bash
# The same wheel and tests with real tensors, on the oldest Python and NumPy that are supported.
# PyPI's torch brings gigabytes of CUDA libraries with it, and conda-forge's has a build for CPUs.
if ! command -v micromamba >/dev/null; then
    echo "SKIPPED the tests with torch: installing it needs micromamba"
    exit 0
fi
need_conda torch python=3.10 numpy=1.26.4 'pytorch=2.10.0=cpu_generic*' pytest=9.1.1 lz4=4.4.5 \
    ml_dtypes=0.5.4
environment=$CACHE/torch-env
"$environment/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --root-user-action ignore --no-deps --requirement std-adapter/python/tests/beside-torch.txt

source std-adapter/python/build.sh
need_wheel dev
"$environment/bin/python" -c 'import stable_baselines3, tensordict, torch'
"$environment/bin/python" -m pytest --quiet std-adapter/python/tests
test_on_the_double "$environment/bin/python"

# The GPU's benchmark of sampling and training, at a small size and on the CPU.
"$environment/bin/python" cuda-adapter/benches/python/recordings.py target/tmp/made-up --made-up
"$environment/bin/python" cuda-adapter/benches/python/train.py target/tmp/made-up --small
