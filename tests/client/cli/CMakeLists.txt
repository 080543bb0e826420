foreach(file audit/test_audit test_usage test_numbers test_output fit/test_answers fit/test_sweep)
  occd_pytest(${file}.py)
endforeach()
