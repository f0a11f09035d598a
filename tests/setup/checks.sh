# shellcheck shell=bash
# Checks that several stages make. Sourced, from the repository root.

DOCS=$PWD/docs

# For cargo commands that link nothing: they need not compile the benchmarks' peers from C.
# shellcheck disable=SC2034
WITHOUT_C=(--config=target."$(rustc --print host-tuple)".{lz4,zstd}.'rustc-link-lib=[]')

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

# run_example PAGE HEADING: runs the `cargo run` that the page gives, in the profile of the tests.
run_example() {
    local command
    command=$(documented "$1" "$2" sh | grep '^cargo run --release ')
    bash -euxc "${command/--release/--locked}"
}
