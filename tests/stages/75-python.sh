# shellcheck shell=bash
# The Python package from its wheel: its stubs, and its tests under both major versions of NumPy.
source std-adapter/python/build.sh
need_python python-numpy1 std-adapter/python/tests/numpy1.txt
numpy1=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
need_wheel dev
if [[ ! -v BATCHWIRE_PROGRAM ]]; then
    need_programs
    export BATCHWIRE_PROGRAM=$PWD/target/debug/batchwire
fi

python -m mypy.stubtest batchwire._native
test_the_package python
test_on_the_double python

PYTHONPATH=$PYTHONPATH:$numpy1
python -c 'import numpy; assert numpy.__version__.startswith("1.26")'
# The stage `ray` has NumPy 1 for these.
test_the_package python --ignore-glob='*/test_'{rllib,sharded}'_*.py'
