# shellcheck shell=bash
# The limit of 1 GiB at its real size, which takes too much memory for `cargo test`.
in_workspace test --test reliability -- --ignored | tee target/limits.log
grep -q 'holds_at_1_gib ... ok' target/limits.log
