# shellcheck shell=bash
# Two nodes of this machine, with no network but loopback. They take 4 GB.
source tests/setup/ray.sh
need_ray_or_skip 'the benchmarks on Ray'
need_wheel release
need_episodes
PYTHONPATH=$PYTHONPATH:benches/replay:benches/frameworks \
    tests/setup/loopback-ray "$CACHE/ray-venv/bin/python" benches/cluster/over_ray.py "$EPISODES"
