occd_pytest(test_releases.py PLAIN_ONLY)
occd_pytest(test_profiles.py)
