occd_sources(sources . * ../cluster/*)
add_executable(occ ${sources})
# The page's style and script, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS audit/page.html)
file(READ audit/page.html page HEX)
string(REGEX REPLACE ".." "0x\\0," page ${page})
file(CONFIGURE OUTPUT audit_page.inc CONTENT ${page})
target_include_directories(occ PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(occ PRIVATE occd_client occd_inspect)
file(RELATIVE_PATH libexec_from_bin ${OCCD_BIN_DIR} ${OCCD_WORKER_DIR})
set_source_files_properties(run/run.c PROPERTIES
  COMPILE_DEFINITIONS OCCD_LIBEXEC_FROM_BIN="${libexec_from_bin}")
# Rows of options name their first members by position, and leave the others zero.
target_compile_options(occ PRIVATE -Wno-missing-field-initializers)
set_target_properties(occ PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_BIN_DIR})
install(TARGETS occ COMPONENT runtime)
