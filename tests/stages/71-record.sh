# shellcheck shell=bash
# `batchwire record` on a pseudo-terminal that the firmware feeds, and on sockets that a robot's
# five sensors feed. The host checks every row.
need_packages qemu-system-arm
need_programs
built=$PWD/target/debug
target=thumbv7em-none-eabihf
need_targets $target
(cd tests/firmware && cargo build --locked --release --target $target --bin collect --bin robot)

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
python3 tests/cli/record_firmware.py "$built/batchwire" "$folder/run.bwire" $target \
    tests/firmware/target/$target/release/collect
"$built/check_uart" "$folder/run.bwire"

BATCHWIRE_ROBOT=$PWD/tests/firmware/target/$target/release/robot \
    in_workspace test --test cli -- --ignored robot:: | tee "$folder/robot.log"
grep -q ' 3 passed' "$folder/robot.log"
