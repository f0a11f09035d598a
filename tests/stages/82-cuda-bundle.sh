# shellcheck shell=bash
# The command that is meant for a real GPU, run over the test double to show that it works.
need_python python std-adapter/python/tests/requirements.txt
bundle=$(mktemp -d)
trap 'rm -rf "$bundle"' EXIT
need_double

# The manual's commands, with the tests' profile and a small benchmark.
commands=$(documented cuda.md 'On a real GPU' sh |
    sed "s|\.sh bundle |.sh $bundle dev |; s|^bundle/run |$bundle/run --small |")
bash -euxc "$commands" | tee "$bundle/log"
grep -q '^| f64 ' "$bundle/log"
grep -q '^| made-up ' "$bundle/log"
grep -q ' passed, .* skipped in ' "$bundle/log"

echo "With no device:"
export CUDA_VISIBLE_DEVICES=
if "$bundle/run" 2>"$bundle/log"; then
    echo "error: the bundle passes with no device" >&2
    exit 1
fi
grep 'needs a GPU' "$bundle/log"
"$bundle/benchmark" "$bundle/recordings" | grep SKIPPED
