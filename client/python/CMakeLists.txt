# Read only when pip builds the wheel, which brings the libraries that cannot be linked in.
if(OCCD_NOTICES)
  # A release, in which all of them are.
  install(FILES ${OCCD_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT runtime)
elseif(OCCD_STATIC_DEPENDENCIES)
  find_program(OCCD_PATCHELF patchelf REQUIRED)
  set(library "\${CMAKE_INSTALL_PREFIX}/lib/$<TARGET_FILE_NAME:occd_inspect_shared>")
  install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND bash \"${PROJECT_SOURCE_DIR}/cmake/carry-libraries.sh\" \"${library}\")" COMPONENT runtime)
  # Slim images leave /usr/share/doc out, and a wheel for one's own use needs no copies.
  install(CODE "execute_process(COMMAND bash \"${PROJECT_SOURCE_DIR}/cmake/copy-licences.sh\"
    \"${PROJECT_BINARY_DIR}\" \"\${CMAKE_INSTALL_PREFIX}/licences\")" COMPONENT runtime)
endif()
