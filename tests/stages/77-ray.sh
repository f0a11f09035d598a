# shellcheck shell=bash
# `batchwire.ray` and RLlib on a cluster of two nodes, which has no network but loopback.
need_packages iproute2 util-linux
if ! refusal=$(tests/setup/loopback-ray --check 2>&1); then
    echo "SKIPPED the tests on Ray: they need a network namespace of their own ($refusal)"
    exit 0
fi
source std-adapter/python/build.sh
source tests/setup/ray.sh
has_conda || exit 0
need_torch
need_ray
need_wheel dev

# Each test on the cluster has a limit too. This one is for a Ray that hangs as it starts or ends.
pytest=(timeout --foreground --verbose --signal KILL 600
    tests/setup/loopback-ray "$CACHE/ray-venv/bin/python" -m pytest --quiet)
"${pytest[@]}" std-adapter/python/tests/test_rllib*.py
"${pytest[@]}" std-adapter/python/tests/cluster
