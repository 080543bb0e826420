occd_test_program(wire_keys SOURCES wire_keys.c LIBRARIES occd_proto)
occd_test_program(ask_in_c SOURCES ask_in_c.c LIBRARIES occd::inspect)

# Python cannot load a sanitized liboccd.
foreach(name keys front_ends audit questions extension builds recordings triton processes example)
  occd_pytest(test_${name}.py PLAIN_ONLY)
endforeach()
