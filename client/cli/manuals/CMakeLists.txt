# The manual pages, which help2man makes from --help, and shell completion, which asks the programs.

option(OCCD_MAN_PAGES "Make the manual pages (needs help2man)" ON)

foreach(program occ occd)
  install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
    RENAME ${program} COMPONENT runtime)
endforeach()
install(FILES completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _occ
  COMPONENT runtime)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC COMPONENT runtime PATTERN *.md EXCLUDE)
configure_file(InstallPages.cmake.in InstallPages.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/InstallPages.cmake COMPONENT runtime)

if(NOT OCCD_MAN_PAGES OR OCCD_SANITIZE)
  return()
endif()
find_program(OCCD_HELP2MAN help2man NO_CMAKE_FIND_ROOT_PATH)
if(NOT OCCD_HELP2MAN)
  message(FATAL_ERROR "The manual pages need help2man. Or configure with -DOCCD_MAN_PAGES=OFF.")
endif()

set(out ${PROJECT_BINARY_DIR}/manuals)
set(bin ${OCCD_BIN_DIR})
set(programs occ occd)
if(CMAKE_CROSSCOMPILING)
  # The target's programs do not run here, so the two are also built for this machine, without the
  # settings that the environment holds for the target.
  message(STATUS "The manual pages need cc and occ's libraries for this machine too, "
    "or -DOCCD_MAN_PAGES=OFF")
  include(ExternalProject)
  set(native ${PROJECT_BINARY_DIR}/native)
  set(unset CC CFLAGS CPPFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE CMAKE_PREFIX_PATH PKG_CONFIG
    PKG_CONFIG_PATH PKG_CONFIG_LIBDIR PKG_CONFIG_SYSROOT_DIR)
  list(TRANSFORM unset PREPEND --unset=)
  set(cmake ${CMAKE_COMMAND} -E env ${unset} ${CMAKE_COMMAND})
  set(bin ${native}/bin)
  ExternalProject_Add(native SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${native} BUILD_ALWAYS ON
    CONFIGURE_COMMAND ${cmake} -G ${CMAKE_GENERATOR} -DCMAKE_BUILD_TYPE=None -DBUILD_TESTING=OFF
      -DOCCD_NVIDIA_KERNELS=OFF -DOCCD_AMD_KERNELS=OFF -DOCCD_MAN_PAGES=OFF <SOURCE_DIR>
    BUILD_COMMAND ${cmake} --build . --target occ occd
    BUILD_BYPRODUCTS ${bin}/occ ${bin}/occd
    INSTALL_COMMAND "")
  set(programs native ${bin}/occ ${bin}/occd)
endif()

add_custom_command(OUTPUT ${out}/complete VERBATIM COMMENT "Making the manual pages"
  COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/generate.sh ${OCCD_HELP2MAN} ${bin} ${PROJECT_VERSION} ${out}/man
  COMMAND ${CMAKE_COMMAND} -E touch ${out}/complete
  DEPENDS ${programs} generate.sh occ.man occd.man)
add_custom_target(manuals ALL DEPENDS ${out}/complete)
install(DIRECTORY ${out}/man/ TYPE MAN COMPONENT runtime)
