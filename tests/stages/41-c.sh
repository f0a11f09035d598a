# shellcheck shell=bash
# The C API: its header against the library, calls from C99 and C++, and C firmware under QEMU.
need_packages binutils cmake g++ gcc-arm-none-eabi libnewlib-arm-none-eabi make qemu-system-arm
# Debian builds a recent cbindgen for its browsers.
command -v cbindgen || need_packages 'cbindgen-web=0.29.*' || true
[[ $(cbindgen --version 2>&1) == 'cbindgen 0.29.'* ]] || need_crate cbindgen 0.29.2
need_programs
need_targets thumbv7em-none-eabihf thumbv6m-none-eabi
header=core/ffi/include/batchwire.h
build=target/c
mkdir -p $build

cbindgen --quiet --config core/ffi/cbindgen.toml core/ffi/src/lib.rs >$build/batchwire.h
[[ -z ${BATCHWIRE_UPDATE:-} ]] || cp $build/batchwire.h $header
diff $header $build/batchwire.h || {
    echo "error: the header is not the source's. BATCHWIRE_UPDATE=1 makes it again." >&2
    exit 1
}
cargo fmt --check --manifest-path core/ffi/Cargo.toml
cargo clippy --locked --manifest-path core/ffi/Cargo.toml --target-dir target \
    --target thumbv6m-none-eabi -- --deny warnings
# Every build below shares this folder, and so does the stage `c-archive`.
export CARGO_TARGET_DIR=$PWD/$build/cargo

cmake --log-level=WARNING -S tests/c/host -B $build/host
# Optimising the core for the host would take a minute, and these calls need no speed.
CARGO_PROFILE_RELEASE_OPT_LEVEL=0 cmake --build $build/host
for program in {api,robot}_{c,cpp}; do
    "$build/host/$program"
done
# A row with padding must not compile.
refusal=$(! cc -fsyntax-only -include $header -xc - 2>&1 <<<'
#define FIELDS(FIELD, WITH) FIELD(uint8_t, flag) FIELD(uint32_t, time)
BW_ROW(padded, FIELDS);')
grep -q padded_must_have_no_padding <<<"$refusal"
diff <(grep -v '^//' $header | grep -oE '\bbw_[a-z_]+\(' | tr -d '(' | sort -u) \
    <(nm "$CARGO_TARGET_DIR"/release/libbatchwire.a 2>/dev/null | grep -oP ' T \Kbw_.*' | sort)

for board in mps2:thumbv7em-none-eabihf microbit:thumbv6m-none-eabi; do
    elf=$build/${board%:*}/collect
    cmake --log-level=WARNING -S tests/c/firmware -B "${elf%/*}" -DBOARD="${board%:*}"
    cmake --build "${elf%/*}"
    refuse_allocator "$elf"
    arm-none-eabi-size "$elf"
    tests/firmware/run "${board#*:}" "$elf" "file:$elf.uart"
    target/debug/check_uart "$elf.uart"
done

# The manual's lines, in place of those of the same firmware.
lines=$(documented embedded.md 'In C' cmake)
echo "${lines/path\/to\/batchwire/$PWD}" >$build/manual.cmake
cmake --log-level=WARNING -S tests/c/manual -B $build/manual -DLINES="$PWD/$build/manual.cmake"
cmake --build $build/manual
refuse_allocator $build/manual/firmware
