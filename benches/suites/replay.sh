# shellcheck shell=bash
# The plain arrays that it is compared with take 6 GB.
source std-adapter/python/build.sh
need_wheel release
need_python replay benches/replay/requirements.txt
episodes=$CACHE/replay-data
recipe=(benches/replay/{episodes,transitions}.py)
if ! cat "${recipe[@]}" | cmp -s - "$episodes/recipe"; then
    mkdir -p "$episodes"
    python benches/replay/episodes.py "$episodes"
    cat "${recipe[@]}" >"$episodes/recipe"
fi
python benches/replay/measure.py "$episodes"

if ! command -v micromamba >/dev/null; then
    echo "SKIPPED sequences beside TorchRL: installing torch needs micromamba"
    exit 0
fi
need_conda torchrl python=3.11 numpy=2.4.6 'pytorch=2.13.0=cpu_mkl*'
python=$CACHE/torchrl-env/bin/python
"$python" -m pip install --quiet --root-user-action ignore --no-deps -r benches/replay/torchrl.txt
# TorchRL imports Ray if it is there, and Ray must not start.
RAY_ENABLE_AUTO_CONNECT=0 "$python" benches/replay/sequences.py "$episodes"
