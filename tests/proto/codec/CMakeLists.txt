occd_cmocka_test(test_frame SOURCES test_frame.c LIBRARIES occd_proto)
occd_cmocka_test(test_codec SOURCES test_codec.c LIBRARIES occd_proto)
occd_cmocka_test(test_rpc SOURCES test_rpc.c LIBRARIES occd_proto)
