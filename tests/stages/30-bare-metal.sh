# shellcheck shell=bash
# The core with no std and no allocator, and every other feature. The stage `c` builds it with none,
# on a chip with no compare-and-swap.
need_targets thumbv7em-none-eabihf
cargo clippy --locked --package=batchwire-{core,syn} --target thumbv7em-none-eabihf \
    --features defmt,half,serde,spin -- --deny warnings
