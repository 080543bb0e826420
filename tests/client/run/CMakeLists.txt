set(nvcc ${OCCD_CUDA_INCLUDE_DIR}/../bin/nvcc ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu)
add_custom_command(OUTPUT kernels.fatbin DEPENDS kernels.cu
  COMMAND ${nvcc} -ptx -arch=sm_80 -o kernels.ptx
  COMMAND ${nvcc} -cubin -arch=sm_90 -o kernels.cubin
  COMMAND ${nvcc} -fatbin -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90
    --no-compress -o kernels.fatbin)

occd_fuzzer(fuzz_record_input SOURCES ../inspect/fuzz_recording.c LIBRARIES occd_client occd_inspect
  SEEDS ${PROJECT_BINARY_DIR}/tests/client/inspect/recorded_seeds/record RUNS 4000)

# A job is somebody else's program, so it is not sanitized with occd. One copy has ASan of its own.
add_compile_options(-fno-sanitize=all)
add_link_options(-fno-sanitize=all)
add_library(watched_steps OBJECT job.c kernels.fatbin)
target_include_directories(watched_steps SYSTEM PRIVATE ${OCCD_CUDA_INCLUDE_DIR})
set_source_files_properties(job.c PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin
  COMPILE_DEFINITIONS FAT_BINARY="${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin")
occd_test_program(watched_job LIBRARIES watched_steps)
if(NOT OCCD_SANITIZE)
  occd_test_program(watched_job_asan LIBRARIES watched_steps -fsanitize=address)
endif()
add_library(next_user MODULE next_user.c)

foreach(file launches record stuck)
  occd_pytest(test_${file}.py)
endforeach()
occd_pytest(test_unchanged.py PLAIN_ONLY)
