# shellcheck shell=bash
# The Python package from its wheel: its stubs, and its tests under both major versions of NumPy.
source std-adapter/python/build.sh
need_python python-numpy1 std-adapter/python/tests/numpy1.txt
numpy1=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
need_wheel dev
if [[ ! -v BATCHWIRE_PROGRAM ]]; then
    # Built as `cargo test` builds it, so that nothing is compiled twice.
    cargo test --locked --quiet --no-run
    export BATCHWIRE_PROGRAM=$PWD/target/debug/batchwire
fi

# The sdist must hold all that cargo reads.
maturin sdist --manifest-path std-adapter/python/Cargo.toml --out target/python/dev
sdist=$(mktemp -d)
trap 'rm -r "$sdist"' EXIT
tar -xzf target/python/dev/*.tar.gz -C "$sdist" --strip-components 1
cargo tree --quiet --manifest-path "$sdist/std-adapter/python/Cargo.toml" >/dev/null

python -m mypy.stubtest batchwire._native
pytest --quiet std-adapter/python/tests

PYTHONPATH=$PYTHONPATH:$numpy1
python -c 'import numpy; assert numpy.__version__.startswith("1.26")'
pytest --quiet std-adapter/python/tests
