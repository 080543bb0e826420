include(Testing)

# The stand-ins come first: they find the vendors' headers.
add_subdirectory(standin)
file(GLOB_RECURSE suites RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM suites CMakeLists.txt standin/CMakeLists.txt)
set(OCCD_TEST_SUITES "" CACHE STRING "A regular expression for the only folders of tests to build")
list(FILTER suites INCLUDE REGEX "^${OCCD_TEST_SUITES}")
foreach(suite ${suites})
  get_filename_component(suite ${suite} DIRECTORY)
  add_subdirectory(${suite})
endforeach()
