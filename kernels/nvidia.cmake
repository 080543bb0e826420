# Machine code for the first member of each family, which the later members run too, and PTX.

find_program(OCCD_NVCC nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(OCCD_LATER_PTXAS "" CACHE FILEPATH "The ptxas of a later CUDA, for the families that nvcc lacks")

# read_release(PROGRAM): sets `release` as 12.9.86, and `toolkit` as 12090.
function(read_release program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE banner)
  if(banner MATCHES "V(([0-9]+)\\.([0-9]+)\\.[0-9]+)")
    math(EXPR number "${CMAKE_MATCH_2} * 1000 + ${CMAKE_MATCH_3} * 10")
    set(release ${CMAKE_MATCH_1} PARENT_SCOPE)
    set(toolkit ${number} PARENT_SCOPE)
  endif()
endfunction()

set(release 0)
if(OCCD_NVIDIA_KERNELS AND OCCD_NVCC)
  read_release(${OCCD_NVCC})
endif()
# __maxnreg__ came with 12.4.
if(NOT release VERSION_GREATER_EQUAL 12.4)
  lack(OCCD_NVIDIA_KERNELS NVIDIA "nvcc 12.4 or later, under CUDA_HOME or on PATH")
  return()
endif()

# Registers are allocated in steps of 8, and ptxas takes no limit below 24.
set(variants "CENSUS(255)")
foreach(regs RANGE 24 248 8)
  string(APPEND variants " CENSUS(${regs})")
endforeach()
foreach(barriers 2 3 4 8 16)
  string(APPEND variants " CENSUS_WITH_BARRIERS(32, ${barriers})")
endforeach()
write_unit(${out}/nvidia.cu "${variants}" census.cu hold.cu reduce.cu add.cu)

# assemble(SM ASSEMBLER FLAG...): the probes' image, and occd-gpu-check's kernel as a file of its own.
function(assemble sm assembler)
  read_release(${assembler})
  compile(${out}/sm_${sm}.cubin ${ptx} ${release} ${assembler} ${ARGN})
  embed(${out}/sm_${sm}.cubin ".sm = ${sm}, .toolkit = ${toolkit}")
  set(cubin ${OCCD_WORKER_DIR}/check/normalize-sm_${sm}.cubin)
  compile(${cubin} ${out}/check/normalize.ptx ${release} ${assembler} ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY check_files ${cubin})
endfunction()

function(compile_normalize)
  file(MAKE_DIRECTORY ${out}/check ${OCCD_WORKER_DIR}/check)
  compile(${out}/check/normalize.ptx ${CMAKE_CURRENT_SOURCE_DIR}/normalize.cu ${ARGN})
endfunction()

# The slow front end runs twice only: for the oldest family, and for the first with PDL.
execute_process(COMMAND ${OCCD_NVCC} --list-gpu-code OUTPUT_VARIABLE supported)
set(ptx "")
foreach(sm 60 70 75 80 90 100 110 120)
  # A chip that only a later toolkit knows has a driver as late as that toolkit.
  if(NOT supported MATCHES "sm_${sm}\n")
    if(OCCD_LATER_PTXAS AND ptx)
      assemble(${sm} ${OCCD_LATER_PTXAS} -arch=sm_${sm})
    endif()
    continue()
  endif()
  set(front_end ${release} ${OCCD_NVCC} -ptx -arch=compute_${sm} -Wno-deprecated-gpu-targets
    -allow-unsupported-compiler -I${PROJECT_SOURCE_DIR})
  if(NOT ptx)
    compile_normalize(${front_end})
  endif()
  if(NOT ptx OR sm EQUAL 90)
    set(ptx ${out}/compute_${sm}.ptx)
    compile(${ptx} ${out}/nvidia.cu ${front_end})
    embed(${ptx} ".sm = ${sm}, .toolkit = ${toolkit}, .ptx = true")
  endif()
  assemble(${sm} ${OCCD_NVCC} -cubin -arch=sm_${sm} -Wno-deprecated-gpu-targets)
endforeach()
get_directory_property(check_files check_files)
add_custom_target(occd_check_kernels ALL DEPENDS ${check_files})
