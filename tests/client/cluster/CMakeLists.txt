foreach(file slurm/test_configuration slurm/test_plan slurm/test_check kubernetes/test_labels
    kubernetes/test_affinity kubernetes/test_dra test_job)
  occd_pytest(${file}.py)
endforeach()
occd_pytest(slurm/test_filter.py PLAIN_ONLY)
