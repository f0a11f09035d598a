# The Cortex-M4 firmware, joined to the library by nothing but the file that LINES names.
cmake_minimum_required(VERSION 3.20)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS "-mthumb -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16")
project(firmware C)

add_executable(firmware ../firmware/collect.c ../firmware/board.c)
target_link_options(firmware PRIVATE -nostartfiles --specs=nano.specs
  -L${CMAKE_SOURCE_DIR}/../../firmware/memory/mps2 -T${CMAKE_SOURCE_DIR}/../firmware/link.ld)
include(${LINES})
