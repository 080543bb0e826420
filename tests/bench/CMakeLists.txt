# Programs that ./dev bench runs. None is a test.
occd_test_program(bench_echo SOURCES echo.c LIBRARIES deps::uv)
occd_test_program(bench_load SOURCES load.c)
occd_test_program(bench_model SOURCES model.c LIBRARIES occd_model deps::cmocka)
target_include_directories(bench_model SYSTEM PRIVATE ${OCCD_ORACLE_INCLUDE_DIR})
occd_test_program(bench_json_writers SOURCES json_writers.c ${PROJECT_SOURCE_DIR}/client/cli/print/json.c
  LIBRARIES occd_proto deps::jansson deps::yajl)
add_library(bench_allocations MODULE allocations.c)
set_target_properties(bench_allocations PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${OCCD_TEST_BIN_DIR}
  C_VISIBILITY_PRESET default)
