set(kernels ${OCCD_FIXTURE_DIR}-waits)
get_filename_component(cuobjdump_dir ${OCCD_CUOBJDUMP} DIRECTORY)
get_filename_component(cuda_home ${OCCD_CUDA_INCLUDE_DIR} DIRECTORY)
set(tools CUDA_HOME=${cuda_home} OCCD_NVIDIA_WHEELS=${cuobjdump_dir}/..)
list(APPEND OCCD_TEST_ENVIRONMENT OCCD_FIXTURE_DIR=${OCCD_FIXTURE_DIR} ${tools})

add_custom_target(waiting_kernels ALL COMMAND ${CMAKE_COMMAND} -E env ${tools}
  ${CMAKE_CURRENT_SOURCE_DIR}/build_kernels.sh ${Python3_EXECUTABLE} ${kernels})

occd_test_program(decode SOURCES decode.c LIBRARIES occd_inspect)
occd_cmocka_test(test_inspect_waits SOURCES test_library.c LIBRARIES occd::inspect)
occd_pytest(test_waits.py)
occd_pytest(test_decoders.py PLAIN_ONLY)

occd_fuzzer(fuzz_code SOURCES fuzz_code.c LIBRARIES occd_inspect SEEDS ${kernels}/seeds/code
  RUNS 4000)
occd_fuzzer(fuzz_calls SOURCES ../fuzz_kernels.c LIBRARIES occd_inspect
  SEEDS ${kernels}/seeds/linked RUNS 2000)
