#!/usr/bin/env bash
# `bundle.sh FOLDER [PROFILE]` builds the tests, the example, the Python package and the benchmarks
# into FOLDER, with recorded games and nvCOMP. Copy that to a machine with a GPU, and run FOLDER/run
# there: it needs no Rust, no toolkit and no checkout. With the profile `dev` it takes the tests'
# build, has no nvCOMP, and its one recording is made up.
set -euo pipefail
folder=$(realpath -m "${1:?usage: bundle.sh FOLDER [PROFILE]}")
profile=${2:-bench}
cd "$(dirname "$0")/../.."
source tests/setup/install.sh
source tests/setup/workspace.sh
source std-adapter/python/build.sh
mkdir -p "$folder"

targets=(--test gpu --example gpu_pipeline --example plugin --bench cuda --message-format json-render-diagnostics)
if [[ $profile == dev ]]; then
    built=$(in_workspace build "${targets[@]}")
    need_package
else
    built=$(cargo build --locked --profile "$profile" --package batchwire-cuda "${targets[@]}")
    need_wheel "$profile"
fi

# take TARGET NAME: copies a target's program, less the hash that cargo may have given it.
take() {
    cp "$(grep -oP "\"executable\":\"\K[^\"]*/$1(-[0-9a-f]+)?(?=\")" <<<"$built")" "$folder/$2"
}
take gpu tests
take gpu_pipeline example
take cuda benchmark
cp "$(grep -oP '"\K[^"]*/libplugin\.so(?=")' <<<"$built")" cuda-adapter/tests/plugin/beside_torch.py "$folder"
cp cuda-adapter/tests/on-gpu.sh "$folder/run"

rm -rf "$folder"/{site,python-tests,recordings}
cp -r "$PYTHONPATH" "$folder/site"
cp -r cuda-adapter/tests/python "$folder/python-tests"
cp std-adapter/python/tests/sharded.py "$folder/python-tests"
cp cuda-adapter/benches/python/train.py "$folder"

if [[ $profile == dev ]]; then
    python cuda-adapter/benches/python/recordings.py "$folder/recordings" --made-up
    exit
fi
need_python gpu-bench cuda-adapter/benches/python/requirements.txt
recorder=cuda-adapter/benches/python/recordings.py
if ! cmp -s $recorder "$CACHE/gpu-data/recordings.py"; then
    python $recorder "$CACHE/gpu-data"
    cp $recorder "$CACHE/gpu-data"
fi
cp -r "$CACHE/gpu-data" "$folder/recordings"
find "$CACHE/gpu-bench-venv" -name libnvcomp.so.6 -exec cp {} "$folder" \;
pip install --quiet --no-compile --target "$folder/site" --python-version 3.10 --only-binary :all: \
    pytest==9.1.1 exceptiongroup tomli
