# Stand-ins for the vendors' libraries, in tests/standin/lib of the build tree. Never installed.

find_path(OCCD_NVML_INCLUDE_DIR nvml.h HINTS ENV OCCD_NVIDIA_WHEELS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include REQUIRED)
find_path(OCCD_HIP_INCLUDE_DIR hip/hip_runtime_api.h REQUIRED)

# They need libc alone, also in the sanitized build, and switch stacks behind the compiler's back.
add_compile_options(-fno-sanitize=all -U_FORTIFY_SOURCE -fno-stack-clash-protection -O2
  -fno-math-errno)
add_link_options(-fno-sanitize=all LINKER:--no-undefined LINKER:--exclude-libs,ALL)
add_compile_definitions(__HIP_PLATFORM_AMD__)
include_directories(SYSTEM ${OCCD_ORACLE_INCLUDE_DIR} ${OCCD_CUDA_INCLUDE_DIR}
  ${OCCD_NVML_INCLUDE_DIR} ${OCCD_HIP_INCLUDE_DIR})

add_library(standin_core STATIC context.c image_amd.c image_elf.c image_nvidia.c machine.c script.c)
target_link_libraries(standin_core PRIVATE deps::msgpack ${CMAKE_DL_LIBS})
add_custom_target(standins)

function(standin_library target file)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE standin_core)
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
  add_dependencies(standins ${target})
endfunction()

standin_library(standin_cuda libcuda.so.1 cuda_context.c cuda_devices.c cuda_kernels.c
  host_kernels.c)
target_compile_definitions(standin_cuda PRIVATE STANDIN_GRID_SYNC)
standin_library(standin_job_cuda libcuda.so.1 cuda_devices.c job_driver.c job_graphs.c)
set_target_properties(standin_job_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/job)
set_source_files_properties(cuda_devices.c PROPERTIES COMPILE_DEFINITIONS
  $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,standin_job_cuda>:cuDeviceGetAttribute=scripted_attribute>)
target_link_options(standin_job_cuda PRIVATE LINKER:-Bsymbolic LINKER:-soname,libcuda.so.1)
standin_library(standin_nvml libnvidia-ml.so.1 nvml.c)
foreach(major 5 6 7)
  standin_library(standin_hip${major} libamdhip64.so.${major} hip_context.c hip_devices.c
    hip_kernels.c host_kernels.c)
  target_compile_definitions(standin_hip${major} PRIVATE STANDIN_HIP_MAJOR=${major})
endforeach()
