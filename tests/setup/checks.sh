# shellcheck shell=bash
# Checks that several stages make. Sourced, from the repository root.

DOCS=$PWD/docs

# refuse_allocator ELF
refuse_allocator() {
    local symbols
    symbols=$(nm "$1")
    if grep -E 'rust_alloc|malloc|_sbrk' <<<"$symbols"; then
        echo "error: $1 has an allocator" >&2
        return 1
    fi
}

# documented PAGE HEADING LANGUAGE: prints the first such block under that heading. URL becomes
# $repository.
documented() {
    awk -v heading="$2" -v fence="\`\`\`$3" -v url="file://${repository:-}" '
        copying && /^```/ { found = 1; exit }
        copying { gsub(/URL/, url); print; next }
        /^#+ / { sub(/^#+ /, ""); under = $0 == heading }
        under && $0 == fence { copying = 1 }
        END { exit !found }' "$DOCS/$1" || {
        echo "error: docs/$1 has no $3 block under '$2'" >&2
        return 1
    }
}

# run_example PAGE HEADING: runs the example that the page's `cargo run` names, with its arguments.
run_example() {
    local command name arguments=()
    command=$(documented "$1" "$2" sh | grep '^cargo run --release ' | cut -d'#' -f1)
    name=$(grep -oP -- '--example \K\S+' <<<"$command")
    [[ $command != *' -- '* ]] || read -ra arguments <<<"${command#* -- }"
    # As it stands, the command would compile our crates again. So cargo only plans it.
    RUSTC_BOOTSTRAP=1 ${command/ run / run -Zunstable-options --unit-graph } >/dev/null
    need_built --example "$name"
    "target/debug/examples/$name" "${arguments[@]}"
}
