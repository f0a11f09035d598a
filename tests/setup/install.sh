# shellcheck shell=bash
# Functions that install what a test stage or a benchmark lacks. Sourced, from the repository root.
source tests/setup/skips.sh

CACHE=${BATCHWIRE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/batchwire}
mkdir -p "$CACHE"

# alone LOCK COMMAND...: runs it while nothing else has that lock. CI runs two stages at a time.
alone() {
    (flock 9; "${@:2}") 9>"$CACHE/$1.lock"
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "note: this is not Debian; assuming that you have the likes of: $*" >&2
        return
    fi
    alone apt install_packages "$@"
}

install_packages() {
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "installing ${missing[*]}" >&2
    local install=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
        apt-get install -qq --no-install-recommends "${missing[@]}")
    # Reading the lists anew takes longer than most installs, so it waits until one fails.
    "${install[@]}" &>/dev/null && return
    "${as_root[@]}" apt-get update -qq
    "${install[@]}" >/dev/null
}

# need_python NAME REQUIREMENTS_FILE: puts a virtual environment with those packages on PATH.
need_python() {
    alone "$1-venv" make_venv "$CACHE/$1-venv" "$2"
    export PATH=$CACHE/$1-venv/bin:$PATH
}

make_venv() {
    cmp -s "$2" "$1/requirements.txt" && return
    uv venv --clear --seed --python python3 "$1"
    uv pip install --python "$1" --requirement "$2"
    cp "$2" "$1/requirements.txt"
}

# uv ARGUMENT...: runs uv, which takes a fifth of pip's time and unpacks each wheel once.
uv() {
    alone uv install_uv
    "$CACHE/uv/bin/uv" --quiet --no-config --no-python-downloads --cache-dir "$CACHE/uv-cache" "$@"
}

install_uv() {
    [[ -x $CACHE/uv/bin/uv ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -m venv "$CACHE/uv"
    "$CACHE/uv/bin/pip" install --quiet --no-compile uv==0.14.0
}

# need_conda NAME PACKAGE...: makes $CACHE/NAME-env, with those packages from conda-forge.
need_conda() {
    local environment=$CACHE/$1-env
    shift
    [[ $(cat "$environment/packages.txt" 2>/dev/null) == "$*" ]] && return
    rm -rf "$environment"
    alone conda micromamba create -qy --no-pyc -p "$environment" -c conda-forge "$@"
    echo "$*" >"$environment/packages.txt"
}

# need_oldest_rust: puts the toolchain that the manifests name as the oldest on PATH.
need_oldest_rust() {
    local version rustup_home=$CACHE/rustup
    version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
    # Cargo cannot tell two builds of one version apart, so it stays with the first that it got.
    [[ -d $CACHE/oldest-rust-env ]] || compgen -G "$rustup_home/toolchains/$version-*" >/dev/null ||
        RUSTUP_HOME=$rustup_home rustup toolchain install "$version" --profile minimal \
            --no-self-update &>/dev/null || true
    if compgen -G "$rustup_home/toolchains/$version-*" >/dev/null; then
        export RUSTUP_HOME=$rustup_home RUSTUP_TOOLCHAIN=$version
        PATH=$(dirname "$(rustup which cargo)"):$PATH
    elif command -v micromamba >/dev/null; then
        need_conda oldest-rust --no-deps "rust=$version" "rust-std-$(rustc --print host-tuple)=$version"
        PATH=$CACHE/oldest-rust-env/bin:$PATH
    else
        skip "Rust $version, and using $(rust_version)" 'installing it needs rustup or micromamba'
        return
    fi
    cargo --version
    [[ $(rust_version) == "$version" ]]
}

# need_rust_source: puts a toolchain on PATH that has the standard library's source.
need_rust_source() {
    [[ -d $(rustc --print sysroot)/lib/rustlib/src ]] && return
    [[ ! -d $(private_toolchain) ]] && alone rustup rustup component add rust-src 2>/dev/null && return
    use_private_toolchain
}

# need_targets TARGET...: puts a toolchain on PATH that can build for them.
need_targets() {
    local target
    for target; do
        has_target "$target" && continue
        [[ ! -d $(private_toolchain) ]] && alone rustup rustup target add "$target" 2>/dev/null &&
            has_target "$target" && continue
        use_private_toolchain
        break
    done
    for target; do
        has_target "$target" || build_target "$target"
    done
}

has_target() {
    compgen -G "$(rustc --print sysroot)/lib/rustlib/$1/lib/libcore-*.rlib" >/dev/null
}

rust_version() {
    rustc --version | cut -d' ' -f2
}

private_toolchain() {
    echo "$CACHE/rust-$(rust_version)"
}

# Where rustup cannot download, a copy of the toolchain gets conda-forge's standard library source,
# and the targets' libraries are built into that copy. The user's toolchain is left alone.
use_private_toolchain() {
    local toolchain sysroot
    toolchain=$(private_toolchain)
    sysroot=$(rustc --print sysroot)
    if [[ ! -d $toolchain ]]; then
        rm -rf "$toolchain.partial"
        mkdir "$toolchain.partial"
        cp -a "$sysroot/bin" "$sysroot/lib" "$toolchain.partial/"
        if [[ ! -d $sysroot/lib/rustlib/src ]]; then
            if ! command -v micromamba >/dev/null; then
                echo "error: getting Rust's other targets needs a working rustup, or micromamba" >&2
                return 1
            fi
            alone conda micromamba create -qy -p "$toolchain.partial/conda" -c conda-forge --no-deps \
                "rust-src=$(rust_version)"
            cp -a "$toolchain.partial/conda/lib/rustlib/src" "$toolchain.partial/lib/rustlib/"
            rm -rf "$toolchain.partial/conda"
        fi
        mv "$toolchain.partial" "$toolchain"
    fi
    export PATH=$toolchain/bin:$PATH
}

build_target() {
    local target=$1 crates=core,alloc work libraries
    [[ $target == *-none-* ]] || crates=std,panic_abort,test
    echo "building Rust's libraries for $target" >&2
    work=$(mktemp -d)
    mkdir "$work/src" "$work/lib"
    printf '[package]\nname = "empty"\nedition = "2024"\n' >"$work/Cargo.toml"
    echo '#![no_std]' >"$work/src/lib.rs"
    (cd "$work" && RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Cembed-bitcode=yes -Zforce-unstable-if-unmarked' \
        cargo build --quiet --release --target "$target" --target-dir target -Zbuild-std="$crates")
    cp "$work/target/$target/release/deps/"*.{rlib,rmeta} "$work/lib/"
    rm "$work/lib/"libempty-*
    libraries=$(private_toolchain)/lib/rustlib/$target
    mkdir -p "$libraries"
    mv "$work/lib" "$libraries/"
    rm -rf "$work"
}

# need_crate NAME VERSION: puts that crate's program on PATH.
need_crate() {
    local root=$CACHE/$1-$2
    [[ -x $root/bin/$1 ]] || cargo install --quiet --locked --debug --root "$root" "$1@$2"
    export PATH=$root/bin:$PATH
}

# need_tool NAME: lints the crate in tests/NAME, and builds it into target/tools/debug.
need_tool() {
    cargo fmt --check --manifest-path "tests/$1/Cargo.toml"
    RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo rustc --quiet --locked \
        --manifest-path "tests/$1/Cargo.toml" --target-dir target/tools -- --deny warnings
}

# unoptimised: builds our libraries unoptimised for the rest of the stage. That pays where other
# features or targets mean that cargo compiles them again, and the tests do little work in them.
unoptimised() {
    export CARGO_PROFILE_DEV_OPT_LEVEL=0
}
