foreach(file methods/test_protocol methods/test_brief methods/test_slices gpus/test_enumeration gpus/test_missing gpus/test_evidence
    gpus/test_schema probes/test_probes inventory/test_inventory test_soak)
  occd_pytest(${file}.py)
endforeach()
set_tests_properties(daemon.test_soak PROPERTIES TIMEOUT 3600)

if(NOT OCCD_SANITIZE)
  add_library(kill_at_write MODULE gpus/kill_at_write.c)
  set_target_properties(kill_at_write PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)
endif()
occd_pytest(gpus/test_kills.py PLAIN_ONLY)

# These mostly wait for the daemon's deadlines, so several run at a time.
set(scenarios gpus/test_cache.py gpus/test_changes.py gpus/test_lost_counts.py gpus/test_sharing.py server/test_clients.py
  test_process.py jobs/test_workers.py probes/test_idle.py gpus/test_libraries_change.py)
list(TRANSFORM scenarios PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
occd_add_test(daemon.faults ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider -n 6 --dist worksteal
  --confcutdir=${PROJECT_SOURCE_DIR}/tests ${scenarios})
