# shellcheck shell=bash
# Where there is no GPU, this builds the benchmark, which then says that it is skipped.
bench cuda
