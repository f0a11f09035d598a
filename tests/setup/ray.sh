# shellcheck shell=bash
# Installs the Ray that loopback-ray starts. Sourced, from the repository root.

# need_ray: makes $CACHE/ray-venv, over the environment that `need_torch` has made.
need_ray() {
    local venv=$CACHE/ray-venv lists=std-adapter/python/tests/cluster wanted
    wanted=$(cat "$CACHE/torch-env/packages.txt" "$lists"/{requirements,constraints}.txt)
    [[ $(cat "$venv/packages.txt" 2>/dev/null) == "$wanted" ]] && return
    "$CACHE/torch-env/bin/python" -m venv --clear --system-site-packages "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile \
        --no-warn-conflicts --requirement "$lists/requirements.txt"
    echo "$wanted" >"$venv/packages.txt"
}
