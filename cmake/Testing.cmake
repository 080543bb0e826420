# How tests are declared. Every test gets OCCD_BUILD_DIR and OCCD_SOURCE_DIR in its environment.

occd_find_library(cmocka cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_path(OCCD_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include REQUIRED)

# The oracle, alone in a folder, so that it goes with the toolkit's other headers.
if(DEFINED ENV{OCCD_OCCUPANCY_HEADER})
  set(OCCD_OCCUPANCY_HEADER $ENV{OCCD_OCCUPANCY_HEADER} CACHE FILEPATH "" FORCE)
endif()
set(OCCD_OCCUPANCY_HEADER ${OCCD_CUDA_INCLUDE_DIR}/cuda_occupancy.h CACHE FILEPATH
  "The cuda_occupancy.h of CUDA 13.5 or later")
set(OCCD_ORACLE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/tests/oracle)
configure_file(${OCCD_OCCUPANCY_HEADER} ${OCCD_ORACLE_INCLUDE_DIR}/cuda_occupancy.h COPYONLY)

set(OCCD_FIXTURE_DIR ${PROJECT_SOURCE_DIR}/build/fixtures CACHE PATH
  "Where the readers' test inputs are compiled; build trees can share it")
set(OCCD_TEST_BIN_DIR ${PROJECT_BINARY_DIR}/tests/bin)
set(OCCD_TEST_ENVIRONMENT OCCD_BUILD_DIR=${PROJECT_BINARY_DIR} OCCD_SOURCE_DIR=${PROJECT_SOURCE_DIR}
  OCCD_SANITIZED=$<BOOL:${OCCD_SANITIZE}> PYTHONPATH=${PROJECT_SOURCE_DIR}/tests
  PYTHONDONTWRITEBYTECODE=1 OCCD_FIXTURE_DIR=${OCCD_FIXTURE_DIR})

# occd_test_program(NAME SOURCES ... [LIBRARIES ...]): a program in tests/bin of the build tree.
function(occd_test_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_TEST_BIN_DIR})
endfunction()

function(occd_add_test name)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${OCCD_TEST_ENVIRONMENT}" TIMEOUT 600)
endfunction()

# occd_cmocka_test(NAME SOURCES ... [LIBRARIES ...])
function(occd_cmocka_test name)
  occd_test_program(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE deps::cmocka)
  occd_add_test(${name} ${name})
endfunction()

# occd_pytest(FILE [PLAIN_ONLY]): a pytest file. PLAIN_ONLY keeps it out of the sanitized build.
function(occd_pytest file)
  cmake_parse_arguments(ARG "PLAIN_ONLY" "" "" ${ARGN})
  if(NOT (ARG_PLAIN_ONLY AND OCCD_SANITIZE))
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    string(REGEX REPLACE "\\.py$" "" name ${name})
    string(REPLACE / . name ${name})
    occd_add_test(${name} ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider
      --confcutdir=${PROJECT_SOURCE_DIR}/tests
      ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  endif()
endfunction()

# occd_fuzzer(NAME SOURCES ... [LIBRARIES ...] [SEEDS DIR] [RUNS N] [FLAGS ...]): a libFuzzer target
# of the sanitized build, and a short run of it with a fixed seed.
function(occd_fuzzer name)
  cmake_parse_arguments(ARG "" "SEEDS;RUNS" "SOURCES;LIBRARIES;FLAGS" ${ARGN})
  if(NOT OCCD_SANITIZE)
    return()
  endif()
  if(NOT ARG_RUNS)
    set(ARG_RUNS 20000)
  endif()
  occd_test_program(${name} SOURCES ${ARG_SOURCES} LIBRARIES ${ARG_LIBRARIES})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set(corpus ${PROJECT_BINARY_DIR}/tests/corpus/${name})
  file(MAKE_DIRECTORY ${corpus})
  occd_add_test(${name} ${name} -seed=1 -runs=${ARG_RUNS} ${ARG_FLAGS} ${corpus} ${ARG_SEEDS})
endfunction()
