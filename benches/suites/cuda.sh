# shellcheck shell=bash
# Where there is no GPU, this builds the benchmark, which then says that it is skipped.
cargo bench --quiet --locked --package batchwire-cuda --bench cuda
