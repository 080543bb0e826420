occd_pytest(test_record.py)
occd_fuzzer(fuzz_record_input SOURCES ../inspect/fuzz_recording.c LIBRARIES occd_client occd_inspect
  SEEDS ${PROJECT_BINARY_DIR}/tests/client/inspect/recorded_seeds/record RUNS 4000)
