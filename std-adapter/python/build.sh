# shellcheck shell=bash
# Builds the package for a test stage or a benchmark. Sourced, from the repository root.

# need_wheel PROFILE: builds the wheel, and puts its contents on PYTHONPATH. Puts pytest and the
# peers on PATH.
need_wheel() {
    local folder=$PWD/target/python/$1
    need_python python std-adapter/python/tests/requirements.txt
    rm -rf "$folder"
    maturin build --quiet --locked --profile "$1" --compatibility linux --compression-method stored \
        --manifest-path std-adapter/python/Cargo.toml --out "$folder/wheel"
    python -m zipfile --extract "$folder"/wheel/*-abi3-*.whl "$folder/site"
    export PYTHONPATH=$folder/site
}

# need_package: does the same from the build that the stages share, where maturin would compile all of
# it again. The stage `install-python` checks that a wheel holds these same files.
need_package() {
    local site=$PWD/target/python/dev/site
    need_python python std-adapter/python/tests/requirements.txt
    need_built --lib
    rm -rf "$site"
    mkdir -p "$site"
    cp -a std-adapter/python/batchwire "$site"
    ln target/debug/libbatchwire_python.so "$site/batchwire/_native.abi3.so"
    export PYTHONPATH=$site
}

# has_conda: fails, saying so, if torch cannot be installed. PyPI's torch brings gigabytes of CUDA
# libraries with it, and conda-forge's has a build for CPUs.
has_conda() {
    command -v micromamba >/dev/null && return
    skip 'all that needs torch' 'installing it needs micromamba'
    return 1
}

# need_beside_torch NAME REQUIREMENTS_FILE: adds those packages alone to $CACHE/NAME-env.
need_beside_torch() {
    uv pip install --python "$CACHE/$1-env/bin/python" --no-deps --requirement "$2"
}

# need_torch: makes $CACHE/torch-env, with the oldest Python and NumPy that are supported.
need_torch() {
    need_conda torch python=3.10 numpy=1.26.4 'pytorch=2.10.0=cpu_generic*' pytest=9.1.1 lz4=4.4.5 \
        ml_dtypes=0.5.4
    need_beside_torch torch std-adapter/python/tests/beside-torch.txt
}

# need_frameworks: makes $CACHE/frameworks-env, with Stable-Baselines3 and TorchRL. TorchRL's
# prioritised samplers load only under the torch that it was built for.
need_frameworks() {
    need_conda frameworks python=3.13 numpy=2.4.6 'pytorch=2.14.1=cpu_mkl*' pytest=9.1.1
    need_beside_torch frameworks std-adapter/python/tests/frameworks/requirements.txt
}

# test_the_package PYTHON OPTION...: runs the tests that have no stage of their own.
test_the_package() {
    "$1" -m pytest --quiet --ignore=std-adapter/python/tests/{cluster,frameworks} "${@:2}" \
        std-adapter/python/tests
}

# test_on_the_double PYTHON: runs the package's GPU tests over the test double of the driver.
test_on_the_double() (
    need_double
    CUDA_VISIBLE_DEVICES=0,1 "$1" -m pytest --quiet -ra -p no:cacheprovider -W error cuda-adapter/tests/python
)
