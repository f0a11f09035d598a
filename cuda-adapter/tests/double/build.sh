#!/usr/bin/env bash
# Builds the test double of the driver as FOLDER/libcuda.so.1, unless that is up to date.
set -euo pipefail
here=$(dirname "$0")
library=${1:?usage: build.sh FOLDER}/libcuda.so.1
if [[ -f $library && -z $(find "$here" "$here/../kernels" "$here/../../kernels" -type f -newer "$library") ]]; then
    exit 0
fi
mkdir -p "$1"
# Fortified longjmp refuses to change stacks, which is how the kernels' threads take turns. A device
# faults on a misaligned access, so the double traps on one.
compile=("${CXX:-g++}" -std=c++17 -O1 -Wall -Wextra -Werror -U_FORTIFY_SOURCE -fno-strict-aliasing -pthread
    -fsanitize=alignment -fsanitize-undefined-trap-on-error -Wno-unknown-pragmas -fPIC)
trap 'rm -f "$library.$$.o"' EXIT
"${compile[@]}" -fsanitize=thread --param tsan-instrument-func-entry-exit=0 \
    -c -o "$library.$$.o" "$here/instrumented.cpp"
"${compile[@]}" -shared -Wl,-Bsymbolic -o "$library.$$" "$here/driver.cpp" "$library.$$.o"
mv "$library.$$" "$library"
