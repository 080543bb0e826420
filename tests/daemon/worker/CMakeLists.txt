enable_language(CXX)
list(APPEND OCCD_TEST_ENVIRONMENT OCCD_CUDA_INCLUDE_DIR=${OCCD_CUDA_INCLUDE_DIR})

# The toolkit's stub loads without a GPU. NVIDIA's wheels lack it.
find_file(OCCD_CUDA_STUB libcuda.so HINTS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES lib64/stubs lib/stubs NO_DEFAULT_PATH)
if(OCCD_CUDA_STUB)
  list(APPEND OCCD_TEST_ENVIRONMENT OCCD_CUDA_STUB=${OCCD_CUDA_STUB})
endif()

# Debian has the headers of HIP 5, and Triton's wheel those of HIP 7.
find_path(OCCD_HIP_7_INCLUDE_DIR hip/hip_deprecated.h NO_DEFAULT_PATH REQUIRED
  HINTS ${Python3_SITELIB}/triton/backends/amd/include)

function(check_declarations name hip_headers)
  occd_test_program(${name} SOURCES declarations.cc)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_definitions(${name} PRIVATE __HIP_PLATFORM_AMD__)
  target_include_directories(${name} SYSTEM PRIVATE ${hip_headers} ${OCCD_CUDA_INCLUDE_DIR}
    ${OCCD_NVML_INCLUDE_DIR})
endfunction()
check_declarations(worker_declarations ${OCCD_HIP_INCLUDE_DIR})
check_declarations(worker_declarations_hip_7 ${OCCD_HIP_7_INCLUDE_DIR})

occd_pytest(test_enumerate.py)
foreach(name guards capacity reduce pdl)
  occd_pytest(probes/test_${name}.py)
endforeach()
list(APPEND OCCD_TEST_ENVIRONMENT OCCD_NVCC=${OCCD_NVCC})
foreach(name gpu_check standin symbols libraries without_compilers)
  occd_pytest(test_${name}.py PLAIN_ONLY)
endforeach()
