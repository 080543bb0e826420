add_executable(occd-worker
  channel.c environment.c gpu.c library.c main.c roster.c runtime.c sysfs.c worker.c
  amd/devices.c amd/image.c amd/kfd.c amd/launch.c
  nvidia/devices.c nvidia/image.c nvidia/launch.c nvidia/mig.c nvidia/nvml.c
  probes/capacity.c probes/lookout.c probes/pdl.c probes/reduce.c probes/run.c)
find_package(Threads REQUIRED)
target_link_libraries(occd-worker PRIVATE occd_kernels occd_proto Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(occd-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_WORKER_DIR})
install(TARGETS occd-worker RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/occd COMPONENT runtime)
