# shellcheck shell=bash
need_recordings
source std-adapter/python/build.sh
need_wheel release
python benches/python.py "$RECORDINGS"

# By default glibc gives large blocks back when they are freed, and RLlib's calls, which allocate
# the most, spend much of their time on page faults.
printf 'With an allocator that keeps freed memory:\n\n'
MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=$((4 << 30)) python benches/python.py "$RECORDINGS"
