# shellcheck shell=bash
# Rust firmware under QEMU. The host checks every row, and the log.
targets=(thumbv7em-none-eabihf thumbv6m-none-eabi riscv32imac-unknown-none-elf)
need_packages qemu-system-arm qemu-system-misc binutils
need_tool defmt-log
print_log=$PWD/target/tools/debug/batchwire-defmt-log
need_programs
check_uart=$PWD/target/debug/check_uart
need_targets "${targets[@]}"

cd tests/firmware || exit
cargo fmt --check
cargo clippy --locked --release --target "${targets[0]}" -- --deny warnings
for target in "${targets[@]}"; do
    echo "--- $target"
    # With no allocator in the firmware, this fails to link if anything asks for one.
    cargo build --locked --release --target "$target" --bin collect
    elf=target/$target/release/collect
    refuse_allocator "$elf"
    ./run "$target" "$elf" "file:$elf.uart" >"$elf.log"
    "$print_log" "$elf" "$elf.log" | tee "$elf.txt"
    grep -q 'collecting Field.*imu.*I16' "$elf.txt"
    grep -qE 'done: [0-9]+ packets made, 0 bytes unsent' "$elf.txt"
    "$check_uart" "$elf.uart"
done
