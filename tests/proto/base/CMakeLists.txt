occd_cmocka_test(test_utf8 SOURCES test_utf8.c LIBRARIES occd_proto)
occd_cmocka_test(test_hash SOURCES test_hash.c LIBRARIES occd_proto)
occd_cmocka_test(test_set SOURCES test_set.c LIBRARIES occd_proto)
occd_cmocka_test(test_notes SOURCES test_notes.c LIBRARIES occd_proto)
