# shellcheck shell=bash
need_recordings
bench codec "$RECORDINGS" "$(python -c 'import blosc2; print(blosc2.__path__[0])')/lib/libblosc2.so"
bench footprint "$RECORDINGS/MsPacman-4x84x84.npy"
