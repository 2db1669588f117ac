SCENARIOS += test/scenario/test_ngas_access.py test/scenario/test_ngas_archive.py \
	test/scenario/test_ngas_read.py test/scenario/test_ngas_send.py
EXTRA_DIST += test/scenario/ngas_peer.py

FUZZERS += test/fuzz/ngas_fuzz
test_fuzz_ngas_fuzz_LDADD = $(FUZZ_LDADD)
