occd_find_library(uv libuv)
occd_find_library(sqlite sqlite3)
occd_find_library(yajl yajl)

add_library(occd_daemon STATIC
  daemon.c lock.c log.c options.c systemd.c
  gpus/cache.c gpus/database.c gpus/discovery.c gpus/driver_state.c gpus/history.c gpus/registry.c
  gpus/loader_cache.c gpus/sync.c gpus/table.c
  inventory/export_file.c inventory/files.c inventory/inventory.c inventory/json_value.c
  inventory/node.c inventory/watch.c
  jobs/worker_process.c jobs/worker_report.c
  methods/admin.c methods/dispatch.c methods/find_device.c methods/place.c methods/query.c
  methods/status.c
  probes/idle.c probes/plan.c probes/queue.c
  server/connection.c server/fair_share.c server/intake.c
  server/listener.c server/server.c)
target_link_libraries(occd_daemon PUBLIC occd_model deps::uv deps::sqlite deps::yajl)
target_compile_definitions(occd_daemon PRIVATE OCCD_WORKER_FROM_BIN="${OCCD_WORKER_FROM_BIN}")

add_executable(occd main.c)
target_link_libraries(occd PRIVATE occd_daemon)
set_target_properties(occd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_BIN_DIR})
install(TARGETS occd COMPONENT runtime)
