add_executable(occ
  command.c main.c number.c options.c progress.c query_options.c session.c
  admin/devices.c admin/health.c admin/metrics.c admin/status.c
  audit/audit.c audit/explain.c audit/findings.c audit/gpus.c audit/judge.c audit/question.c
  audit/report_html.c audit/report_json.c audit/report_text.c
  fit/answer_view.c fit/fit.c fit/many_devices.c fit/sweep.c fit/sweep_svg.c fit/sweep_view.c
  fit/variants.c
  inspect/baseline.c inspect/compare.c inspect/handle.c inspect/short_names.c
  inspect/checks.c inspect/inspect.c inspect/listing_data.c inspect/listing_view.c inspect/rate.c
  inspect/resources.c inspect/resources_json.c inspect/resources_view.c
  inventory/export.c inventory/place.c
  kubernetes/affinity.c kubernetes/dra.c kubernetes/dra_drivers.c kubernetes/judgement.c
  kubernetes/labels.c kubernetes/nfd.c kubernetes/place.c kubernetes/selector.c
  placement/place_view.c placement/placement.c
  print/atomic_file.c print/json.c print/phrases.c print/spelling.c print/svg.c print/table.c
  print/terminal.c
  probe/measurements.c probe/probe.c probe/probe_view.c probe/selftest.c
  slurm/check.c slurm/gres_conf.c slurm/nodes.c slurm/plan.c slurm/slurm.c slurm/types.c)
# The page's style and script, as the bytes of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS audit/page.html)
file(READ audit/page.html page HEX)
string(REGEX REPLACE ".." "0x\\0," page ${page})
file(CONFIGURE OUTPUT audit_page.inc CONTENT ${page})
target_include_directories(occ PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(occ PRIVATE occd_client occd_inspect deps::jansson)
# Rows of options name their first members by position, and leave the others zero.
target_compile_options(occ PRIVATE -Wno-missing-field-initializers)
set_target_properties(occ PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${OCCD_BIN_DIR})
install(TARGETS occ COMPONENT runtime)
