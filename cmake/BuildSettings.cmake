# Compiler settings, and a build tree laid out like an installation.

option(OCCD_WERROR "Treat compiler warnings as errors" OFF)
option(OCCD_SANITIZE "Build with ASan and UBSan, and build the fuzzers (needs clang)" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE OCCD_BUILD_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
  -ffunction-sections -fdata-sections)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Text is cut to its field on purpose.
  add_compile_options(-Wno-format-truncation)
endif()
add_link_options(LINKER:--as-needed LINKER:--gc-sections)
if(OCCD_WERROR)
  add_compile_options(-Werror)
endif()
if(OCCD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# Programs find one another by relative path, in the build tree as under any prefix.
set(OCCD_BIN_DIR ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(OCCD_WORKER_DIR ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBEXECDIR}/occd)
if(IS_ABSOLUTE ${CMAKE_INSTALL_BINDIR} OR IS_ABSOLUTE ${CMAKE_INSTALL_LIBEXECDIR})
  message(FATAL_ERROR "CMAKE_INSTALL_BINDIR and CMAKE_INSTALL_LIBEXECDIR must be relative")
endif()
file(RELATIVE_PATH OCCD_WORKER_FROM_BIN ${OCCD_BIN_DIR} ${OCCD_WORKER_DIR}/occd-worker)

# occd_sources(VARIABLE FOLDER...): the C files of those folders, so that no list needs upkeep.
function(occd_sources variable)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  string(REPLACE /./ / found "${found}")
  set(${variable} ${found} PARENT_SCOPE)
endfunction()
