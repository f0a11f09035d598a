# The example for one of QEMU's boards: -DBOARD=microbit, mps2, an505 or virt.
cmake_minimum_required(VERSION 3.20)

# In a project of your own, a toolchain file says this much.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
if(BOARD STREQUAL microbit)
  set(CMAKE_C_FLAGS_INIT "-mthumb -mcpu=cortex-m0")
elseif(BOARD STREQUAL mps2)
  set(CMAKE_C_FLAGS_INIT "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16")
elseif(BOARD STREQUAL an505)
  set(CMAKE_C_FLAGS_INIT "-mthumb -mcpu=cortex-m33 -mfloat-abi=hard -mfpu=fpv5-sp-d16")
elseif(BOARD STREQUAL virt)
  set(CMAKE_C_COMPILER riscv64-unknown-elf-gcc)
  # Debian's compiler comes with no C library, and newlib's headers serve any CPU.
  set(CMAKE_C_FLAGS_INIT "-march=rv32imac -mabi=ilp32 -idirafter /usr/include/newlib")
else()
  message(FATAL_ERROR "Set BOARD to microbit, mps2, an505 or virt")
endif()
project(collect C)

find_package(batchwire REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/..")

add_executable(collect collect.c)
string(TOUPPER ${BOARD} board_macro)
target_compile_definitions(collect PRIVATE ${board_macro})
target_compile_options(collect PRIVATE -std=c99 -Os -Wall -Wextra -ffunction-sections)
target_link_directories(collect PRIVATE memory/${BOARD})
target_link_options(collect PRIVATE -nostdlib "-T${CMAKE_CURRENT_SOURCE_DIR}/link.ld")
if(BOARD STREQUAL virt)
  target_sources(collect PRIVATE board_virt.c)
else()
  target_sources(collect PRIVATE board.c)
  # The C library comes first, so that its `memcpy` is the one that is linked, and not Rust's as well.
  target_link_libraries(collect PRIVATE c_nano gcc)
endif()
target_link_libraries(collect PRIVATE batchwire::batchwire gcc)
