occd_cmocka_test(test_lib_questions SOURCES test_questions.c LIBRARIES occd::client)
occd_cmocka_test(test_lib_connection SOURCES test_connection.c LIBRARIES occd::client)

occd_test_program(example_shared SOURCES ${PROJECT_SOURCE_DIR}/docs/examples/example.c LIBRARIES occd::client)
occd_test_program(example_static SOURCES ${PROJECT_SOURCE_DIR}/docs/examples/example.c LIBRARIES occd_static)
occd_pytest(test_linking.py PLAIN_ONLY)
occd_pytest(test_ordinals.py)
