SCENARIOS += test/scenario/test_ldm_home.py
EXTRA_DIST += test/scenario/ldm_home.py
