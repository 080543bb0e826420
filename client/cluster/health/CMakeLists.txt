file(RELATIVE_PATH OCCD_BIN_FROM_LIBEXEC ${OCCD_WORKER_DIR} ${OCCD_BIN_DIR})
foreach(name slurm-health-check mig-parted-hook)
  configure_file(${name}.sh ${OCCD_WORKER_DIR}/${name} @ONLY)
  install(PROGRAMS ${OCCD_WORKER_DIR}/${name} DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/occd
    COMPONENT runtime)
endforeach()

install(FILES occd.nhc node-problem-detector.json mig-parted-hooks.yaml
  DESTINATION ${CMAKE_INSTALL_DATADIR}/occd/health COMPONENT runtime)
