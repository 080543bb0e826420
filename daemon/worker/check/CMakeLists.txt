# occd-gpu-check and its parts. Only the tarball has them: cmake --install . --component check

set(parts ${OCCD_WORKER_DIR}/check)
add_executable(occd-driver-check driver_check.c)
target_link_libraries(occd-driver-check PRIVATE occd_worker)
set_target_properties(occd-driver-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${parts})
configure_file(occd-gpu-check.sh ${OCCD_BIN_DIR}/occd-gpu-check COPYONLY)
foreach(file frameworks.py triton_barrier.py)
  configure_file(${file} ${parts}/${file} COPYONLY)
endforeach()

install(PROGRAMS ${OCCD_BIN_DIR}/occd-gpu-check TYPE BIN COMPONENT check EXCLUDE_FROM_ALL)
install(TARGETS occd-driver-check RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/occd/check
  COMPONENT check EXCLUDE_FROM_ALL)
install(DIRECTORY ${parts} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/occd COMPONENT check
  EXCLUDE_FROM_ALL FILES_MATCHING PATTERN *.py PATTERN *.cubin)
