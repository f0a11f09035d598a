# shellcheck shell=bash
# The Python package through pip, on the oldest Rust: from git, a wheel and an sdist. Each runs with no GPU
# driver, and with the test double of one. Then that wheel on the newest Python.
need_packages g++
need_python python std-adapter/python/tests/requirements.txt
need_oldest_rust
source tests/install/outside.sh
export CARGO_TERM_QUIET=true PIP_QUIET=1 PIP_COMPILE=0 PIP_DISABLE_PIP_VERSION_CHECK=1

cuda-adapter/tests/double/build.sh target/tmp/cuda-double
uv venv --seed --python python3 "$outside/venv"
PATH=$outside/venv/bin:$PATH
unset PYTHONPATH
cd "$outside" || exit

# try WAY: installs the package as the manual says, uses it, and removes it.
try() {
    run_documented "$1"
    python "$checkout/tests/install/installed.py"
    LD_LIBRARY_PATH=$checkout/target/tmp/cuda-double CUDA_VISIBLE_DEVICES=0 \
        python "$checkout/tests/install/installed.py" --gpu
    diff --recursive --exclude={__pycache__,_native.abi3.so} \
        "$repository/std-adapter/python/batchwire" venv/lib/python*/site-packages/batchwire
    pip uninstall --yes batchwire
}

# The wheel is built from the sdist, whose files are older than git's, so both find their crates
# compiled. Cargo still looks for every source file, and so fails if the sdist lacks one.
try 'From git'
(cd "$repository" && run_documented 'Building a wheel and an sdist')
mv "$repository/dist" .
try 'From a wheel'
# Under pip, pyo3 would ask the interpreter again, as it did for git, and so be compiled again.
PYO3_CONFIG_FILE=$(echo "$CARGO_TARGET_DIR"/maturin/pyo3-config-*.txt) try 'From an sdist'

if ! command -v micromamba >/dev/null; then
    skip 'the newest Python' 'installing it needs micromamba'
    exit 0
fi
need_conda newest-python python=3.15 numpy
pip install --no-deps --target site dist/*.whl
PYTHONPATH=site "$CACHE/newest-python-env/bin/python" "$checkout/tests/install/installed.py"
