# shellcheck shell=bash
# Installs the Ray that loopback-ray starts. Sourced, from the repository root.
source std-adapter/python/build.sh

# need_ray_or_skip WHAT...: installs Ray. Where it cannot be kept to loopback, skips those and exits.
need_ray_or_skip() {
    local refusal what
    need_packages iproute2 util-linux
    if ! refusal=$(tests/setup/loopback-ray --check 2>&1); then
        for what; do
            skip "$what" "Ray needs a network namespace of its own ($refusal)"
        done
        exit 0
    fi
    has_conda || exit 0
    need_torch
    need_ray
}

# need_ray: makes $CACHE/ray-venv, over the environment that `need_torch` has made.
need_ray() {
    local venv=$CACHE/ray-venv lists=std-adapter/python/tests/cluster wanted
    wanted=$(cat "$CACHE/torch-env/packages.txt" "$lists"/{requirements,constraints}.txt)
    [[ $(cat "$venv/packages.txt" 2>/dev/null) == "$wanted" ]] && return
    uv venv --clear --system-site-packages --python "$CACHE/torch-env/bin/python" "$venv"
    uv pip install --python "$venv" --requirement "$lists/requirements.txt"
    echo "$wanted" >"$venv/packages.txt"
}
