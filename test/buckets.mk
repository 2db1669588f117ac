SCENARIOS += test/scenario/test_bucket.py
EXTRA_DIST += test/scenario/buckets.py
