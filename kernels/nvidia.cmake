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

# A chip that only a later toolkit knows has a driver as late as that toolkit.
function(assemble_with_later_toolkit sm ptx)
  read_release(${OCCD_LATER_PTXAS})
  compile(${out}/sm_${sm}.cubin ${ptx} ${release} ${OCCD_LATER_PTXAS} -arch=sm_${sm})
  embed(${out}/sm_${sm}.cubin ".sm = ${sm}, .toolkit = ${toolkit}")
endfunction()

# The slow front end runs twice only: for the oldest family, and for the first with PDL.
execute_process(COMMAND ${OCCD_NVCC} --list-gpu-code OUTPUT_VARIABLE supported)
set(ptx "")
foreach(sm 60 70 75 80 90 100 110 120)
  if(NOT supported MATCHES "sm_${sm}\n")
    if(OCCD_LATER_PTXAS AND ptx)
      assemble_with_later_toolkit(${sm} ${ptx})
    endif()
    continue()
  endif()
  set(members ".sm = ${sm}, .toolkit = ${toolkit}")
  if(NOT ptx OR sm EQUAL 90)
    set(ptx ${out}/compute_${sm}.ptx)
    compile(${ptx} ${out}/nvidia.cu ${release} ${OCCD_NVCC} -ptx -arch=compute_${sm}
      -Wno-deprecated-gpu-targets -allow-unsupported-compiler -I${PROJECT_SOURCE_DIR})
    embed(${ptx} "${members}, .ptx = true")
  endif()
  compile(${out}/sm_${sm}.cubin ${ptx} ${release} ${OCCD_NVCC} -cubin -arch=sm_${sm}
    -Wno-deprecated-gpu-targets)
  embed(${out}/sm_${sm}.cubin "${members}")
endforeach()
