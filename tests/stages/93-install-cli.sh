# shellcheck shell=bash
# The program through `cargo install`, on the oldest Rust.
need_oldest_rust
source tests/install/outside.sh
cd "$outside" || exit

CARGO_INSTALL_ROOT=$outside CARGO_TERM_QUIET=true run_documented 'The CLI'
(echo step,reward && paste -d, <(seq 1 1000) <(seq -500 499)) >log.csv
bin/batchwire pack log.csv -o log.bwire
bin/batchwire unpack log.bwire -o again.csv
cmp log.csv again.csv
