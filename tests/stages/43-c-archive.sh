# shellcheck shell=bash
# The archive for C with no Rust. Its example is linked to each library and run under QEMU.
need_packages binutils cmake gcc-arm-none-eabi gcc-riscv64-unknown-elf libnewlib-arm-none-eabi make \
    qemu-system-arm qemu-system-misc
need_programs
need_targets thumbv6m-none-eabi thumbv7em-none-eabihf thumbv8m.main-none-eabihf \
    riscv32imac-unknown-none-elf
root=$PWD
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

# The stage `c` builds two of the four libraries in the same place.
command=$(documented install.md 'Making the archive' sh)
CARGO_TARGET_DIR=$root/target/c/cargo $command --out "$folder"
cd "$folder" || exit
tar -xf batchwire-c-*.tar.gz
cd batchwire-c-*/ || exit
[[ -f LICENSE-MIT && -f licenses/lz4_flex/LICENSE ]]

# Rust may be installed beside the C compilers, so the PATH gets links to all else that is there.
mkdir "$folder/bin"
find /usr/bin -mindepth 1 -maxdepth 1 ! -name 'cargo*' ! -name 'rust*' -exec ln -st "$folder/bin" {} +
PATH=$folder/bin
[[ -z $(type -P cargo rustc) ]]

# link_example NAME LIBRARY CMAKE_OPTION...
link_example() {
    cmake -S example -B "$1" -DCMAKE_COMPILE_WARNING_AS_ERROR=ON "${@:3}" >"$1.log"
    grep "using the library for $2\$" "$1.log"
    cmake --build "$1" >/dev/null
    refuse_allocator "$1/collect"
}

# run_board NAME QEMU_COMMAND...
run_board() {
    timeout 120 "${@:2}" -icount shift=6,align=off,sleep=off -display none -monitor none \
        -semihosting -serial "file:$1.uart" -kernel "$1/collect"
    "$root/target/debug/check_uart" "$1.uart"
}

link_example m0 cortex-m0 -DBOARD=microbit
run_board m0 qemu-system-arm -M microbit
link_example m33 cortex-m33 -DBOARD=an505
run_board m33 qemu-system-arm -M mps2-an505
link_example softfp cortex-m0 -DBOARD=an505 -DCMAKE_C_FLAGS='-mthumb -mcpu=cortex-m33 -mfloat-abi=softfp'
run_board softfp qemu-system-arm -M mps2-an505
link_example rv32 rv32imac -DBOARD=virt
run_board rv32 qemu-system-riscv32 -M virt -bios none

# The Cortex-M4F is built and run by the commands of the archive's own README.
commands=$(DOCS=$PWD documented README.md 'The example' sh)
timeout 120 bash -euc "$commands" >m4f.log
grep 'using the library for cortex-m4f$' m4f.log
"$root/target/debug/check_uart" run.bwire

# The manual's lines, in a project that keeps its flags on the target, and so must name its CPU.
mkdir own
cat >own/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(own C)
add_executable(firmware ../example/collect.c ../example/board.c)
set(cpu -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16)
target_compile_options(firmware PRIVATE \${cpu})
target_link_options(firmware PRIVATE \${cpu} -nostartfiles -L$PWD/example/memory/mps2 -T$PWD/example/link.ld)
$(documented install.md 'Linking from the archive' cmake)
END
configure=(cmake -S own -B own/build -DCMAKE_SYSTEM_NAME=Generic -DCMAKE_C_COMPILER=arm-none-eabi-gcc
    -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_PREFIX_PATH="$PWD")
refusal=$("${configure[@]}" 2>&1) && exit 1
grep -q BATCHWIRE_CPU <<<"$refusal"
"${configure[@]}" -DBATCHWIRE_CPU=cortex-m4f >/dev/null
cmake --build own/build >/dev/null
