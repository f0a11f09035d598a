# shellcheck shell=bash
# The core with no std and no allocator: on a chip with no compare-and-swap, and with every feature.
unoptimised
need_targets thumbv6m-none-eabi thumbv7em-none-eabihf
cargo build --locked --package=batchwire-{core,syn} --target thumbv6m-none-eabi
cargo clippy --locked --package=batchwire-{core,syn} --target thumbv7em-none-eabihf \
    --features defmt,half,serde,spin -- --deny warnings
