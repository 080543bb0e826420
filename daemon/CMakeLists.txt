occd_find_library(uv libuv)
occd_find_library(sqlite sqlite3)
occd_find_library(yajl yajl)

occd_sources(sources . gpus inventory jobs methods probes server store)
list(FILTER sources EXCLUDE REGEX /main.c$)
add_library(occd_daemon STATIC ${sources})
target_link_libraries(occd_daemon PUBLIC occd_model deps::uv deps::sqlite deps::yajl)
target_compile_definitions(occd_daemon PRIVATE OCCD_WORKER_FROM_BIN="${OCCD_WORKER_FROM_BIN}")

add_executable(occd main.c)
target_link_libraries(occd PRIVATE occd_daemon)
set_target_properties(occd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_BIN_DIR})
install(TARGETS occd COMPONENT runtime)
