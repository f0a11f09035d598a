# Gives the target `batchwire::batchwire`, and builds it with cargo:
#
#     set(BATCHWIRE_RUST_TARGET thumbv7em-none-eabihf)  # leave it out for the host
#     include(path/to/batchwire/core/ffi/batchwire.cmake)
#     target_link_libraries(firmware PRIVATE batchwire::batchwire)
#
# Cargo builds in CARGO_TARGET_DIR if that is an absolute path, and otherwise in CMake's folder.
include_guard(GLOBAL)

function(_batchwire_add_library)
  find_program(BATCHWIRE_CARGO cargo REQUIRED)
  set(source "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  set(build "${CMAKE_BINARY_DIR}/batchwire-cargo")
  if(IS_ABSOLUTE "$ENV{CARGO_TARGET_DIR}")
    set(build "$ENV{CARGO_TARGET_DIR}")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT BATCHWIRE_RUST_TARGET)
    message(FATAL_ERROR "Set BATCHWIRE_RUST_TARGET to your chip's Rust target, with its float ABI")
  endif()

  set(profile release)
  if(BATCHWIRE_RUST_TARGET MATCHES "-none-")
    set(profile firmware)
  endif()
  set(options --profile ${profile})
  if(BATCHWIRE_RUST_TARGET)
    list(APPEND options --target ${BATCHWIRE_RUST_TARGET})
  endif()
  set(name "${CMAKE_STATIC_LIBRARY_PREFIX}batchwire${CMAKE_STATIC_LIBRARY_SUFFIX}")
  cmake_path(APPEND build ${BATCHWIRE_RUST_TARGET} ${profile} "${name}" OUTPUT_VARIABLE library)

  # Runs on every build: cargo knows whether there is anything to do.
  add_custom_target(batchwire-cargo
    COMMAND "${BATCHWIRE_CARGO}" build --locked ${options}
      --manifest-path "${source}/Cargo.toml" --target-dir "${build}"
    BYPRODUCTS "${library}"
    VERBATIM)
  add_library(batchwire::batchwire STATIC IMPORTED GLOBAL)
  add_dependencies(batchwire::batchwire batchwire-cargo)
  set_target_properties(batchwire::batchwire PROPERTIES IMPORTED_LOCATION "${library}")
  target_include_directories(batchwire::batchwire INTERFACE "${source}/include")

  if(profile STREQUAL firmware)
    # The first leaves out all that is not called. The second quiets a warning about Rust's objects.
    target_link_options(batchwire::batchwire INTERFACE LINKER:--gc-sections LINKER:-z,noexecstack)
  elseif(UNIX)
    target_link_libraries(batchwire::batchwire INTERFACE pthread m ${CMAKE_DL_LIBS})
  elseif(WIN32)
    target_link_libraries(batchwire::batchwire INTERFACE ntdll userenv ws2_32 dbghelp)
  endif()
endfunction()

_batchwire_add_library()
