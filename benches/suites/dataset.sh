# shellcheck shell=bash
# Its files take up to 3 GB at a time, in the temporary folder.
need_recordings
source std-adapter/python/build.sh
need_wheel release
need_python dataset benches/dataset/requirements.txt
python benches/dataset/epochs.py "$RECORDINGS" "${BATCHWIRE_REFERENCE_DATA:-}"
