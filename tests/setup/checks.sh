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
    local line options arguments
    line=$(documented "$1" "$2" sh | grep -oP '^cargo run \K--release [^#]*')
    read -ra options <<<"${line%% -- *}"
    read -ra arguments <<<"$(grep -oP ' -- \K.*' <<<"$line")"
    # With just these options cargo would compile our crates again, so it only plans that build.
    RUSTC_BOOTSTRAP=1 cargo build -Zunstable-options --unit-graph "${options[@]}" >/dev/null
    [[ $line =~ --example\ ([^ ]+) ]]
    need_built --example "${BASH_REMATCH[1]}"
    "target/debug/examples/${BASH_REMATCH[1]}" "${arguments[@]}"
}
