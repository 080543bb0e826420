# An object library, so that its child_* functions stand in for those of the daemon's archive.
add_library(faults_rig OBJECT rig.c)
target_link_libraries(faults_rig PUBLIC occd_daemon deps::jansson)
target_compile_definitions(faults_rig PRIVATE RIG_INVENTORY="${CMAKE_CURRENT_SOURCE_DIR}/inventory.json")
target_compile_options(faults_rig PUBLIC -UNDEBUG)

if(OCCD_SANITIZE)
  set(seeds ${CMAKE_CURRENT_BINARY_DIR}/seeds)
  add_custom_command(OUTPUT ${seeds}/request/0 DEPENDS seeds.py
    COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py ${seeds})
  add_custom_target(faults_seeds ALL DEPENDS ${seeds}/request/0)
  occd_fuzzer(fuzz_request SOURCES fuzz_request.c LIBRARIES faults_rig SEEDS ${seeds}/request RUNS 3000)
  occd_fuzzer(fuzz_worker SOURCES fuzz_worker.c LIBRARIES faults_rig SEEDS ${seeds}/worker RUNS 2000)
  occd_fuzzer(fuzz_export SOURCES fuzz_export.c LIBRARIES occd_daemon SEEDS ${seeds}/export RUNS 5000)
  occd_fuzzer(fuzz_reply SOURCES fuzz_reply.c LIBRARIES occd_client occd_proto SEEDS ${seeds}/reply RUNS 10000)

  occd_cmocka_test(test_allocation SOURCES test_allocation.c LIBRARIES faults_rig)
  target_link_options(test_allocation PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
endif()
