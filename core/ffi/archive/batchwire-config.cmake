# Defines the target `batchwire::batchwire`, with the library that suits CMAKE_C_FLAGS. A project
# that keeps its CPU's flags elsewhere sets BATCHWIRE_CPU before `find_package(batchwire)`.

function(_batchwire_import)
  get_filename_component(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.." ABSOLUTE)
  set(cpus cortex-m0 cortex-m4f cortex-m33 rv32imac)
  set(cpu "${BATCHWIRE_CPU}")
  if(NOT cpu AND CMAKE_C_COMPILER_LOADED)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    foreach(candidate IN LISTS cpus)
      string(MAKE_C_IDENTIFIER "FOR_${candidate}" name)
      try_compile(_batchwire_suits "${CMAKE_CURRENT_BINARY_DIR}/batchwire-cpu"
        "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cpu.c" COMPILE_DEFINITIONS -D${name})
      if(_batchwire_suits)
        set(cpu ${candidate})
        break()
      endif()
    endforeach()
  endif()

  list(FIND cpus "${cpu}" position)
  if(position EQUAL -1)
    list(JOIN cpus ", " names)
    set(cause "No library suits CMAKE_C_FLAGS (${CMAKE_C_FLAGS})")
    if(cpu)
      set(cause "There is no library for ${cpu}")
    endif()
    set(batchwire_FOUND FALSE PARENT_SCOPE)
    set(batchwire_NOT_FOUND_MESSAGE "${cause}. Set BATCHWIRE_CPU to one of ${names}." PARENT_SCOPE)
    return()
  endif()
  if(NOT batchwire_FIND_QUIETLY)
    message(STATUS "batchwire: using the library for ${cpu}")
  endif()

  add_library(batchwire::batchwire STATIC IMPORTED)
  # The first link option leaves out all that is not called. The second quiets a warning about
  # Rust's objects.
  set_target_properties(batchwire::batchwire PROPERTIES
    IMPORTED_LOCATION "${root}/lib/${cpu}/libbatchwire.a"
    INTERFACE_INCLUDE_DIRECTORIES "${root}/include"
    INTERFACE_LINK_OPTIONS "LINKER:--gc-sections;LINKER:-z,noexecstack")
endfunction()

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(batchwire_FOUND FALSE)
  set(batchwire_NOT_FOUND_MESSAGE "It needs CMake 3.20 or later.")
elseif(NOT TARGET batchwire::batchwire)
  _batchwire_import()
endif()
