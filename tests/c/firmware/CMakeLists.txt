# C firmware for QEMU's Cortex-M4 (-DBOARD=mps2) or Cortex-M0 (-DBOARD=microbit).
cmake_minimum_required(VERSION 3.20)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(collect C)

# The Rust target's float ABI must be the C compiler's.
if(BOARD STREQUAL microbit)
  set(BATCHWIRE_RUST_TARGET thumbv6m-none-eabi)
  set(cpu -mthumb -mcpu=cortex-m0 -DMICROBIT)
else()
  set(BOARD mps2)
  set(BATCHWIRE_RUST_TARGET thumbv7em-none-eabihf)
  set(cpu -mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16)
endif()
include(../../../core/ffi/batchwire.cmake)

add_executable(collect collect.c board.c)
# The C library comes first, so that its `memcpy` is the one that is linked, and not Rust's as well.
target_link_libraries(collect PRIVATE c_nano gcc batchwire::batchwire)

# Only for `benches/run sensors`: the same firmware with no collector.
add_executable(without EXCLUDE_FROM_ALL collect.c board.c without.c)
target_include_directories(without PRIVATE ../../../core/ffi/include)

foreach(program collect without)
  target_compile_options(${program} PRIVATE ${cpu} -std=c99 -Os -Wall -Wextra -Werror -ffunction-sections)
  target_link_options(${program} PRIVATE ${cpu} -nostartfiles --specs=nano.specs -Wl,--gc-sections
    -L${CMAKE_SOURCE_DIR}/../../firmware/memory/${BOARD} -T${CMAKE_SOURCE_DIR}/link.ld)
endforeach()
