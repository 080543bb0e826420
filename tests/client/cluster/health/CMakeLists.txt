# These mostly wait for deadlines, so several run at a time.
occd_add_test(health ${Python3_EXECUTABLE} -m pytest -q -p no:cacheprovider -n 4 --dist worksteal
  --confcutdir=${PROJECT_SOURCE_DIR}/tests ${CMAKE_CURRENT_SOURCE_DIR})
