install(DIRECTORY chart DESTINATION ${CMAKE_INSTALL_DATADIR}/occd/kubernetes COMPONENT runtime)
install(FILES Containerfile DESTINATION ${CMAKE_INSTALL_DATADIR}/occd/kubernetes COMPONENT runtime)
