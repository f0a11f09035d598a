# shellcheck shell=bash
# The Python package through pip, on the oldest Rust: from a wheel, an sdist and git. Then that
# wheel on the newest Python.
need_python python std-adapter/python/tests/requirements.txt
need_oldest_rust
source tests/install/outside.sh
export CARGO_TERM_QUIET=true PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

python3 -m venv "$outside/venv"
PATH=$outside/venv/bin:$PATH
unset PYTHONPATH
(cd "$repository" && run_documented 'Building a wheel and an sdist')
mv "$repository/dist" "$outside"
cd "$outside" || exit

# The wheel was built from the sdist, so pip's build of that finds its crates compiled.
for way in 'From a wheel' 'From an sdist' 'From git'; do
    run_documented "$way"
    python "$checkout/tests/install/installed.py"
    diff --recursive --exclude={__pycache__,_native.abi3.so} \
        "$repository/std-adapter/python/batchwire" venv/lib/python*/site-packages/batchwire
    pip uninstall --yes batchwire
done

if ! command -v micromamba >/dev/null; then
    skip 'the newest Python' 'installing it needs micromamba'
    exit 0
fi
need_conda newest-python python=3.15 numpy
pip install --no-deps --target site dist/*.whl
PYTHONPATH=site "$CACHE/newest-python-env/bin/python" "$checkout/tests/install/installed.py"
