# shellcheck shell=bash
# The examples in the manual and in the API's docs. Those for a GPU open a device as any program does.
need_double
RUSTDOCFLAGS='--cfg has_driver' in_workspace test --doc | tee target/doctests.txt
grep -q 'manuals::Executor .* ok$' target/doctests.txt
