# shellcheck shell=bash
# Skipping, and the ledger of it that skips.py checks. Sourced, from the repository root.

# skip WHAT REASON
skip() {
    echo "SKIPPED $1: $2"
    printf 'skipped\t%s\t%s\n' "$1" "${2//$'\n'/ }" >>"${BATCHWIRE_LEDGER:-/dev/null}"
}

if [[ -v BATCHWIRE_LEDGER ]]; then
    # This replaces the package's own pythonpath, which is `tests`.
    export PYTEST_ADDOPTS="-o \"pythonpath='$PWD/tests/setup' tests\" -p skips"
fi
