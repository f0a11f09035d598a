# shellcheck shell=bash
# rustdoc's lints, and each library's public items against their snapshot. docs/compatibility.md has
# the rules.
need_tool surface

BATCHWIRE_DOCS=1 check_workspace --lib

for folder in core std-adapter cuda-adapter; do
    crate=$(sed -n '0,/^name = /s/^name = "\(.*\)"/\1/p' $folder/Cargo.toml)
    snapshot=tests/surface/$crate.txt
    # A plan is in the signature of a sealed trait's method, which only the hidden `adapter` can name.
    target/tools/debug/batchwire-surface "target/debug/deps/${crate//-/_}.json" |
        grep -v 'batchwire_core::plan::' >"target/$crate.txt"
    sed -n '/^\[features]/,/^\[dep/s/^\([a-z_-]*\) = .*/feature \1/p' $folder/Cargo.toml >>"target/$crate.txt"
    [[ -z ${BATCHWIRE_UPDATE:-} ]] || cp "target/$crate.txt" "$snapshot"
    diff "$snapshot" "target/$crate.txt" || {
        echo "error: $crate's public items have changed. One that went (<) is a break." >&2
        echo "For those that came (>), BATCHWIRE_UPDATE=1 writes the snapshot again." >&2
        exit 1
    }
done
