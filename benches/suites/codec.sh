# shellcheck shell=bash
need_python bench benches/requirements.txt
data=$CACHE/bench-data
if ! cmp -s benches/record.py "$data/record.py"; then
    mkdir -p "$data"
    # MuJoCo writes a log where it runs.
    (script=$PWD/benches/record.py && cd "$data" && python "$script" .)
    cp benches/record.py "$data/"
fi
bench codec "$data" "$(python -c 'import blosc2; print(blosc2.__path__[0])')/lib/libblosc2.so"
bench footprint "$data/MsPacman-4x84x84.npy"
