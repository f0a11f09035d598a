# shellcheck shell=bash
# The Python package: its stubs, and its tests under NumPy 2. The stages `torch` and `ray` have NumPy 1.
source std-adapter/python/build.sh
need_package
if [[ ! -v BATCHWIRE_PROGRAM ]]; then
    need_programs
    export BATCHWIRE_PROGRAM=$PWD/target/debug/batchwire
fi

python -m mypy.stubtest batchwire._native
test_the_package python
test_on_the_double python
