occd_pytest(test_probe.py)
occd_pytest(test_selftest.py)
