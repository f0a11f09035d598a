# shellcheck shell=bash
# The core in someone else's firmware, on the oldest Rust, under QEMU.
target=thumbv7em-none-eabihf
need_packages binutils lz4 qemu-system-arm
need_oldest_rust
need_targets $target
source tests/install/outside.sh

enter_crate firmware install.md 'The core, in firmware' tests/firmware/Cargo.lock
cargo build --quiet --release
elf=$CARGO_TARGET_DIR/$target/release/firmware-user
refuse_allocator "$elf"
"$checkout/tests/firmware/run" $target "$elf" null >counts.bwire
lz4 -dc counts.bwire | od -An -v -tu2 -w2 --endian=little | tr -d ' ' | diff - <(seq 0 999)
