# The headers of any Python from 3.9 on make an extension for all of them. pip names its own.
set(suffixes "")
foreach(minor RANGE 9 20)
  list(APPEND suffixes python3.${minor})
endforeach()
find_path(OCCD_PYTHON_INCLUDE_DIR Python.h HINTS ${Python_INCLUDE_DIR} PATH_SUFFIXES ${suffixes})
if(NOT OCCD_PYTHON_INCLUDE_DIR)
  set(level STATUS)
  if(SKBUILD OR BUILD_TESTING)
    set(level FATAL_ERROR)
  endif()
  message(${level} "The Python package's extension is not built: Python.h was not found "
    "(install libpython3-dev, or set OCCD_PYTHON_INCLUDE_DIR)")
  return()
endif()

occd_sources(sources .)
add_library(occd_python MODULE ${sources})
target_include_directories(occd_python SYSTEM PRIVATE ${OCCD_PYTHON_INCLUDE_DIR})
# A Python without the GIL has no stable ABI, so pip builds for that one alone.
if(NOT SKBUILD OR SKBUILD_SABI_COMPONENT)
  target_compile_definitions(occd_python PRIVATE Py_LIMITED_API=0x03090000)
endif()
target_link_libraries(occd_python PRIVATE occd_inspect_shared occd_proto)
# Python's own symbols come from the program that loads it.
target_link_options(occd_python PRIVATE LINKER:-z,undefs LINKER:--exclude-libs,ALL)
set_target_properties(occd_python PROPERTIES PREFIX "" SUFFIX .abi3.so INSTALL_RPATH $ORIGIN/..
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/occd)
install(TARGETS occd_python LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/occd COMPONENT library)
