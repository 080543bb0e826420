set(sources requeue.c run.c settings.c spank.c steps.c)

set(data_dir ${CMAKE_INSTALL_DATADIR}/occd/slurm)
set(plugin_dir ${CMAKE_INSTALL_LIBDIR}/occd)
file(RELATIVE_PATH OCC_FROM_DATA ${CMAKE_INSTALL_FULL_DATADIR}/occd/slurm ${CMAKE_INSTALL_FULL_BINDIR}/occ)
file(RELATIVE_PATH PLUGIN_FROM_DATA ${CMAKE_INSTALL_FULL_DATADIR}/occd/slurm ${CMAKE_INSTALL_FULL_LIBDIR}/occd)
file(RELATIVE_PATH occ_from_plugin ${CMAKE_INSTALL_FULL_LIBDIR}/occd ${CMAKE_INSTALL_FULL_BINDIR}/occ)

# A plugin loads only in the release of Slurm that it was built for, so packages carry its sources.
configure_file(build-plugin.sh build-plugin @ONLY)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/build-plugin DESTINATION ${data_dir} COMPONENT runtime)
install(FILES job_submit.lua DESTINATION ${data_dir} COMPONENT runtime)
install(FILES ${sources} plugin.h DESTINATION ${data_dir}/src/client/cluster/slurm/plugin COMPONENT runtime)
install(FILES ${PROJECT_SOURCE_DIR}/proto/base/limits.h DESTINATION ${data_dir}/src/proto/base COMPONENT runtime)

install(FILES job_submit.lua DESTINATION ${data_dir} COMPONENT slurm)

find_path(OCCD_SLURM_INCLUDE_DIR slurm/spank.h)
if(NOT OCCD_SLURM_INCLUDE_DIR)
  message(STATUS "slurm/spank.h was not found: the Slurm plugin is left to ${data_dir}/build-plugin")
  return()
endif()

# Slurm's own symbols come from the program that loads it.
add_library(spank_occd MODULE ${sources})
target_compile_definitions(spank_occd PRIVATE OCC_PATH="${occ_from_plugin}")
target_include_directories(spank_occd SYSTEM PRIVATE ${OCCD_SLURM_INCLUDE_DIR})
target_link_libraries(spank_occd PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(spank_occd PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/occd)
install(TARGETS spank_occd LIBRARY DESTINATION ${plugin_dir} COMPONENT slurm)
