# Compiles the probe kernels for each architecture, and embeds the images in occd_kernels.

option(OCCD_NVIDIA_KERNELS "Build the NVIDIA probe kernels, if nvcc 12.4 or later is found" ON)
option(OCCD_AMD_KERNELS "Build the AMD probe kernels, if clang 20 or later is found" ON)
option(OCCD_REQUIRE_KERNELS "Fail if the probe kernels of a vendor cannot be built" OFF)

# The trees under one build/ folder share their images.
get_filename_component(cache ${PROJECT_BINARY_DIR} DIRECTORY)
if(DEFINED ENV{OCCD_KERNEL_CACHE})
  set(cache $ENV{OCCD_KERNEL_CACHE})
elseif(cache STREQUAL ${PROJECT_SOURCE_DIR}/build)
  set(cache ${cache}/kernel-cache)
else()
  set(cache ${PROJECT_BINARY_DIR}/kernel-cache)
endif()
set(OCCD_KERNEL_CACHE ${cache} CACHE PATH "Where compiled kernel images are kept for reuse")

set(kernel_sources add.cu census.cu hold.cu portable.h reduce.cu roll.h state.h)
list(TRANSFORM kernel_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(out ${CMAKE_CURRENT_BINARY_DIR})

# write_unit(FILE VARIANTS SOURCE...): the one translation unit of an image.
function(write_unit file variants)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"kernels/\\0\"\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${file} CONTENT "#define CENSUS_VARIANTS ${variants}\n${includes}" @ONLY)
endfunction()

# compile(OUTPUT INPUT VERSION COMPILER FLAG...)
function(compile output input version compiler)
  string(REPLACE ${PROJECT_SOURCE_DIR} "" key "${version};${ARGN}")
  set(script ${PROJECT_SOURCE_DIR}/cmake/CachedCommand.cmake)
  get_filename_component(name ${output} NAME)
  add_custom_command(OUTPUT ${output} DEPENDS ${input} ${kernel_sources} ${script} VERBATIM
    COMMENT "Compiling the probe kernels: ${name}"
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DCACHE=${OCCD_KERNEL_CACHE} "-DKEY=${key}"
      "-DINPUTS=${input};${kernel_sources}" "-DCOMMAND=${compiler};${ARGN};${input};-o;${output}"
      -P ${script})
endfunction()

# embed(FILE MEMBERS): one row of the table in images.c.
function(embed file members)
  get_filename_component(name ${file} NAME)
  string(MAKE_C_IDENTIFIER ${name} name)
  set_property(DIRECTORY APPEND_STRING PROPERTY image_rows "IMAGE(${name}, \"${file}\", ${members})\n")
  set_property(DIRECTORY APPEND PROPERTY image_files ${file})
endfunction()

function(lack option vendor needs)
  if(BUILD_TESTING)
    message(FATAL_ERROR "The tests need the ${vendor} probe kernels: ${option}=ON and ${needs}. "
      "Or configure with -DBUILD_TESTING=OFF.")
  elseif(OCCD_REQUIRE_KERNELS)
    message(FATAL_ERROR "The ${vendor} probe kernels need ${option}=ON and ${needs}.")
  endif()
  message(STATUS "This build will lack the ${vendor} probes, which need ${option}=ON and ${needs}")
endfunction()

include(nvidia.cmake)
include(amd.cmake)

get_directory_property(rows image_rows)
get_directory_property(files image_files)
file(CONFIGURE OUTPUT ${out}/image_rows.h CONTENT "${rows}" @ONLY)
add_library(occd_kernels STATIC images.c)
target_include_directories(occd_kernels PRIVATE ${out})
set_source_files_properties(images.c PROPERTIES OBJECT_DEPENDS "${files}")
