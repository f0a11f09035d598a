# shellcheck shell=bash
# rustdoc's lints, and each library's public items against their snapshot. docs/compatibility.md has
# the rules.
need_tool surface

export RUSTDOC=$PWD/tests/surface/rustdoc.sh RUSTDOCFLAGS='--deny warnings'
# Cargo would take the pages that are there for this run's output.
rm -rf target/doc
# With an example, the dependencies get the features that they had for clippy. With the same Python,
# pyo3 is as it was then too. So none is compiled again.
need_python tests tests/setup/requirements.txt
cargo doc "${WITHOUT_C[@]}" --quiet --locked --no-deps --workspace --all-features --lib --example pipeline

for folder in core std-adapter cuda-adapter; do
    crate=$(sed -n '0,/^name = /s/^name = "\(.*\)"/\1/p' $folder/Cargo.toml)
    snapshot=tests/surface/$crate.txt
    # A plan is in the signature of a sealed trait's method, which only the hidden `adapter` can name.
    target/tools/debug/batchwire-surface "target/doc/${crate//-/_}.json" |
        grep -v 'batchwire_core::plan::' >"target/$crate.txt"
    sed -n '/^\[features]/,/^\[dep/s/^\([a-z_-]*\) = .*/feature \1/p' $folder/Cargo.toml >>"target/$crate.txt"
    [[ -z ${BATCHWIRE_UPDATE:-} ]] || cp "target/$crate.txt" "$snapshot"
    diff "$snapshot" "target/$crate.txt" || {
        echo "error: $crate's public items have changed. One that went (<) is a break." >&2
        echo "For those that came (>), BATCHWIRE_UPDATE=1 writes the snapshot again." >&2
        exit 1
    }
done
