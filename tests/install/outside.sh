# shellcheck shell=bash
# Takes a stage outside the checkout, to where a user would be. Sourced, from the repository root.
#
# $outside is an empty folder, but for $repository: a git repository of the working tree, with its
# uncommitted changes.

checkout=$PWD
outside=$(mktemp -d)
# Cargo names its copies of a repository after it, and a name of its own lets them be removed.
name=batchwire-$$
repository=$outside/$name
trap 'rm -rf "$outside" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$name"-*' EXIT

git init --quiet "$repository"
git --git-dir "$repository/.git" --work-tree . add --all
git -C "$repository" -c user.name=test -c user.email=test -c commit.gpgSign=false \
    commit --quiet --no-verify --message 'The working tree'
git -C "$repository" reset --quiet --hard

# The stages share their builds of other people's crates. Ours are always built anew, since cargo
# goes by the times of files, and an archive's are fixed.
export CARGO_TARGET_DIR=$checkout/target/install
mkdir -p "$CARGO_TARGET_DIR"
find "$CARGO_TARGET_DIR" -name '*batchwire*' -prune -exec rm -r {} +
# Installing means the release profile, but nothing here needs its speed.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_CODEGEN_UNITS=1

# run_documented HEADING: runs the commands that docs/install.md gives there.
run_documented() {
    local commands
    commands=$(documented install.md "$1" sh)
    bash -euxc "$commands"
}

# enter_crate NAME PAGE HEADING [LOCK_FILE]: goes to a copy of tests/install/NAME, whose manifest
# ends with the lines that the page gives. It starts from our lock file, so that a release of
# someone else's crate changes nothing here.
enter_crate() {
    local crate
    crate=$(mktemp -d -p "$outside")
    cp -r "$checkout/tests/install/$1/." "$crate"
    cp "$checkout/${4:-Cargo.lock}" "$crate"
    documented "$2" "$3" toml >>"$crate/Cargo.toml"
    cd "$crate" || return
}
