# occd_find_library(NAME MODULE... [STATIC] [WITHOUT LIBRARY...]) makes the target deps::NAME from
# the first pkg-config module that exists. STATIC links its archive if there is one, and
# OCCD_STATIC_DEPENDENCIES insists on every archive. WITHOUT names what only unused parts of it need.

option(OCCD_STATIC_DEPENDENCIES "Link every library but glibc statically" OFF)
option(OCCD_PIC_ARCHIVES "Every archive is fit for a shared library" OFF)

find_package(PkgConfig REQUIRED)

function(occd_find_library name)
  cmake_parse_arguments(ARG "STATIC" "" "WITHOUT" ${ARGN})
  if(TARGET deps::${name})
    return()
  endif()
  pkg_search_module(PC_${name} REQUIRED ${ARG_UNPARSED_ARGUMENTS})
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} SYSTEM INTERFACE ${PC_${name}_INCLUDE_DIRS})
  if(ARG_STATIC)
    list(GET PC_${name}_LIBRARIES 0 first)
    find_library(OCCD_ARCHIVE_${first} lib${first}.a HINTS ${PC_${name}_LIBDIR})
  endif()
  if(NOT OCCD_STATIC_DEPENDENCIES AND NOT (ARG_STATIC AND OCCD_ARCHIVE_${first}))
    target_link_libraries(deps::${name} INTERFACE ${PC_${name}_LINK_LIBRARIES})
    return()
  endif()
  foreach(library ${PC_${name}_STATIC_LIBRARIES})
    if(library IN_LIST ARG_WITHOUT)
      continue()
    elseif(library MATCHES "^(m|dl|rt|pthread)$")
      target_link_libraries(deps::${name} INTERFACE ${library})
    elseif(NOT OCCD_STATIC_DEPENDENCIES AND NOT library STREQUAL first)
      find_library(OCCD_SHARED_${library} ${library} HINTS ${PC_${name}_LIBDIR} REQUIRED)
      target_link_libraries(deps::${name} INTERFACE ${OCCD_SHARED_${library}})
    else()
      find_library(OCCD_ARCHIVE_${library} NAMES lib${library}.a lib${library}_a.a lib${library}_s.a
        HINTS ${PC_${name}_LIBDIR} REQUIRED)
      target_link_libraries(deps::${name} INTERFACE ${OCCD_ARCHIVE_${library}})
    endif()
  endforeach()
endfunction()

# msgpack-c is linked in where it can be, so that liboccd needs libc alone. Version 6 renamed its
# module.
occd_find_library(msgpack msgpack-c msgpack STATIC)
