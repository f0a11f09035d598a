# shellcheck shell=bash
# The plain arrays that it is compared with take 6 GB.
source std-adapter/python/build.sh
need_wheel release
need_python replay benches/replay/requirements.txt
episodes=$CACHE/replay-data
if ! cmp -s benches/replay/episodes.py "$episodes/episodes.py"; then
    mkdir -p "$episodes"
    python benches/replay/episodes.py "$episodes"
    cp benches/replay/episodes.py "$episodes/"
fi
python benches/replay/measure.py "$episodes"
