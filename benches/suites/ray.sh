# shellcheck shell=bash
# Two nodes of this machine, with no network but loopback. They take 4 GB.
need_packages iproute2 util-linux
if ! refusal=$(tests/setup/loopback-ray --check 2>&1); then
    echo "SKIPPED the benchmarks on Ray: they need a network namespace of their own ($refusal)"
    exit 0
fi
source std-adapter/python/build.sh
source tests/setup/ray.sh
has_conda || exit 0
need_torch
need_ray
need_wheel release
need_episodes
PYTHONPATH=$PYTHONPATH:benches/replay:benches/frameworks \
    tests/setup/loopback-ray "$CACHE/ray-venv/bin/python" benches/cluster/over_ray.py "$EPISODES"
