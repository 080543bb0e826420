foreach(file audit/test_audit test_usage test_numbers test_output fit/test_answers fit/test_sweep probe/test_probe probe/test_selftest
    slurm/test_configuration slurm/test_plan slurm/test_check kubernetes/test_labels
    kubernetes/test_affinity kubernetes/test_dra)
  occd_pytest(${file}.py)
endforeach()
