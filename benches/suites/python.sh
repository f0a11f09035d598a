# shellcheck shell=bash
need_recordings
source std-adapter/python/build.sh
need_wheel release
python benches/python.py "$RECORDINGS"
