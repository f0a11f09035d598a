# shellcheck shell=bash
# The same package and tests with real tensors, on the oldest Python and NumPy that are supported.
source std-adapter/python/build.sh
has_conda || exit 0
need_torch
environment=$CACHE/torch-env

need_package
"$environment/bin/python" -c 'import stable_baselines3, tensordict, torch'
test_the_package "$environment/bin/python"
test_on_the_double "$environment/bin/python"

# The GPU's benchmark of sampling and training, at a small size and on the CPU.
"$environment/bin/python" cuda-adapter/benches/python/recordings.py target/tmp/made-up --made-up
"$environment/bin/python" cuda-adapter/benches/python/train.py target/tmp/made-up --small
