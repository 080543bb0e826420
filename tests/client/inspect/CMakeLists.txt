find_program(OCCD_CUOBJDUMP cuobjdump HINTS ENV OCCD_NVIDIA_WHEELS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES bin REQUIRED)
find_package(Threads REQUIRED)
get_filename_component(cuobjdump_dir ${OCCD_CUOBJDUMP} DIRECTORY)
get_filename_component(cuda_home ${OCCD_CUDA_INCLUDE_DIR} DIRECTORY)
set(tools CUDA_HOME=${cuda_home} OCCD_NVIDIA_WHEELS=${cuobjdump_dir}/..)
list(APPEND OCCD_TEST_ENVIRONMENT ${tools})

add_custom_target(inspect_fixtures ALL COMMAND ${CMAKE_COMMAND} -E env ${tools}
  ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/build_fixtures.py ${OCCD_FIXTURE_DIR})

foreach(unit cut_text damage names select)
  occd_cmocka_test(test_inspect_${unit} SOURCES test_${unit}.c LIBRARIES occd_client occd_inspect)
endforeach()

foreach(unit api private_daemon)
  occd_cmocka_test(test_inspect_${unit} SOURCES test_${unit}.c LIBRARIES occd::inspect Threads::Threads)
endforeach()
foreach(kind shared static)
  occd_test_program(grid_of_build_${kind} LIBRARIES occd_inspect_${kind}
    SOURCES ${PROJECT_SOURCE_DIR}/docs/examples/grid_of_build.c)
endforeach()
occd_pytest(test_linking.py PLAIN_ONLY)

foreach(file binaries command deployed file resources text unshown)
  occd_pytest(test_${file}.py)
endforeach()
foreach(file baseline recorded_fit loss recordings variants with_file)
  occd_pytest(test_${file}.py)
endforeach()
occd_pytest(test_libraries.py PLAIN_ONLY)

# liblzma reserves the dictionary that a member asks for, up to 4 GiB, and touches only what it
# unpacks. The limit on resident memory stays.
set(zip_flags -malloc_limit_mb=4097)
foreach(family nvidia amd log zip notebook)
  occd_fuzzer(fuzz_${family}_input SOURCES fuzz_kernels.c LIBRARIES occd_inspect
    SEEDS ${OCCD_FIXTURE_DIR}/seeds/${family} RUNS 4000 FLAGS ${${family}_flags})
endforeach()
set(recorded_seeds ${CMAKE_CURRENT_BINARY_DIR}/recorded_seeds)
add_custom_command(OUTPUT ${recorded_seeds}/kineto/0 DEPENDS ${PROJECT_SOURCE_DIR}/tests/recordings.py
  COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tests/recordings.py ${recorded_seeds})
add_custom_target(inspect_recorded_seeds ALL DEPENDS ${recorded_seeds}/kineto/0)
set(archive_flags ${zip_flags})
foreach(reader archive kineto ncu nsys rocpd rocprof)
  occd_fuzzer(fuzz_${reader}_input SOURCES fuzz_recording.c LIBRARIES occd_client occd_inspect
    SEEDS ${recorded_seeds}/${reader} RUNS 1000 FLAGS ${${reader}_flags})
endforeach()
occd_fuzzer(fuzz_resources SOURCES fuzz_resources.c LIBRARIES occd_inspect
  SEEDS ${OCCD_FIXTURE_DIR}/seeds/resources RUNS 2000)
occd_fuzzer(fuzz_saved_kernel SOURCES fuzz_saved_kernel.c LIBRARIES occd_client occd_inspect RUNS 4000)
