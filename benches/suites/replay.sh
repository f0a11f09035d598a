# shellcheck shell=bash
# The plain arrays that it is compared with take 6 GB.
source std-adapter/python/build.sh
need_wheel release
need_episodes
python benches/replay/measure.py "$EPISODES"

has_conda || exit 0
need_frameworks
"$CACHE/frameworks-env/bin/python" benches/replay/sequences.py "$EPISODES"
