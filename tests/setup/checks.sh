# shellcheck shell=bash
# Checks that several stages make. Sourced.

# refuse_allocator ELF
refuse_allocator() {
    local symbols
    symbols=$(nm "$1")
    if grep -E 'rust_alloc|malloc|_sbrk' <<<"$symbols"; then
        echo "error: $1 has an allocator" >&2
        return 1
    fi
}
