UNIT_TESTS += test/unit/ldm_codec_test
test_unit_ldm_codec_test_LDADD = $(TEST_LDADD)
SCENARIOS += test/scenario/test_ldm_request.py
EXTRA_DIST += test/scenario/ldm_peer.py
SCENARIOS += test/scenario/test_ldm_send.py test/scenario/test_ldm_serve.py
EXTRA_DIST += test/scenario/ldm_receiving.py
