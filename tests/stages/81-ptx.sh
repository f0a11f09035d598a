# shellcheck shell=bash
need_python ptx cuda-adapter/kernels/requirements.txt
python cuda-adapter/kernels/ptx.py --check

# The manual's way to make the PTX again, in a copy.
commands=$(documented cuda.md "The kernels' source" sh)
copy=$(mktemp -d)
trap 'rm -r "$copy"' EXIT
cp -r --parents cuda-adapter/{,tests/}kernels "$copy"
rm "$copy"/cuda-adapter/kernels/*.ptx
(cd "$copy" && PIP_QUIET=1 bash -euxc "$commands")
cmp {.,"$copy"}/cuda-adapter/kernels/sums.ptx
cmp {.,"$copy"}/cuda-adapter/kernels/decode.ptx
