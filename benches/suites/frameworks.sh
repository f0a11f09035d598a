# shellcheck shell=bash
# The frameworks' own buffers take 6 GB.
source std-adapter/python/build.sh
need_wheel release
need_episodes
export PYTHONPATH=$PYTHONPATH:benches/replay

# RLlib pins another Gymnasium than the others take. It is imported, and Ray is never started.
need_python rllib-bench benches/frameworks/rllib.txt
python benches/frameworks/rllib_episodes.py "$EPISODES"

has_conda || exit 0
need_frameworks
# The simulators stay out of the tests' environment, since TorchRL imports those that it finds.
"$CACHE/frameworks-env/bin/python" -m venv --system-site-packages "$CACHE/simulators-env"
need_beside_torch simulators benches/frameworks/requirements.txt
"$CACHE/simulators-env/bin/python" benches/frameworks/sb3_buffers.py "$EPISODES"
"$CACHE/simulators-env/bin/python" benches/frameworks/torchrl_storage.py "$EPISODES"
