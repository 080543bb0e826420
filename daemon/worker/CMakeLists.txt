occd_sources(sources . amd nvidia probes)
list(FILTER sources EXCLUDE REGEX /main.c$)
add_library(occd_worker STATIC ${sources})
find_package(Threads REQUIRED)
target_link_libraries(occd_worker PUBLIC occd_kernels occd_proto Threads::Threads
  ${CMAKE_DL_LIBS} m)

add_executable(occd-worker main.c)
target_link_libraries(occd-worker PRIVATE occd_worker)
set_target_properties(occd-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_WORKER_DIR})
install(TARGETS occd-worker RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/occd COMPONENT runtime)

add_subdirectory(check)
