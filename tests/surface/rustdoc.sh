#!/usr/bin/env bash
# rustdoc, writing JSON. That is unstable, and allowing it for all of cargo would rebuild the tree.
RUSTC_BOOTSTRAP=1 exec rustdoc -Zunstable-options --output-format json "$@"
