list(APPEND OCCD_TEST_ENVIRONMENT OCCD_C_COMPILER=${CMAKE_C_COMPILER})

occd_test_program(wire_keys SOURCES wire_keys.c LIBRARIES occd_proto)

# Python cannot load a sanitized liboccd.
foreach(name abi keys questions extension builds recordings triton processes example)
  occd_pytest(test_${name}.py PLAIN_ONLY)
endforeach()
