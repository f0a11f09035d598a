# shellcheck shell=bash
# The last release's Python tests, C programs and snippets, from git, against this build. They use
# what earlier stages have built. docs/compatibility.md has the rules.
source std-adapter/python/build.sh
has_conda || exit 0
need_packages cmake g++ gcc-arm-none-eabi libnewlib-arm-none-eabi make qemu-system-arm
need_torch
need_programs
need_package
need_targets thumbv7em-none-eabihf
pytest --quiet -p no:cacheprovider tests/release
python tests/release/check.py
