# shellcheck shell=bash
# `batchwire.ray` and RLlib on a cluster of two nodes, which has no network but loopback.
source tests/setup/ray.sh
need_ray_or_skip std-adapter/python/tests/{'test_rllib*','cluster/*'}
need_package

# Each test on the cluster has a limit too. This one is for a Ray that hangs as it starts or ends.
pytest=(timeout --foreground --verbose --signal KILL 600
    tests/setup/loopback-ray "$CACHE/ray-venv/bin/python" -m pytest --quiet)
# Only this environment has pandas under NumPy 1.
"${pytest[@]}" std-adapter/python/tests/test_{rllib*,tables}.py
"${pytest[@]}" std-adapter/python/tests/cluster
