# The library that `occ run` preloads. It runs in other people's programs, so it is never sanitized.
# Its dlsym() must end in a jump, which needs the optimiser in every build type.
occd_sources(sources .)
set(base buffer.c set.c)
list(TRANSFORM base PREPEND ${PROJECT_SOURCE_DIR}/proto/base/)
add_library(occd_run MODULE ${sources} ${base})
target_include_directories(occd_run SYSTEM PRIVATE
  $<TARGET_PROPERTY:deps::msgpack,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(occd_run PRIVATE -O2 -fno-sanitize=all)
target_link_options(occd_run PRIVATE -fno-sanitize=all LINKER:--no-undefined LINKER:-z,now
  LINKER:-z,nodelete)
target_link_libraries(occd_run PRIVATE pthread ${CMAKE_DL_LIBS})
set_target_properties(occd_run PROPERTIES OUTPUT_NAME occd-run LIBRARY_OUTPUT_DIRECTORY ${OCCD_WORKER_DIR})
install(TARGETS occd_run DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/occd COMPONENT runtime)
