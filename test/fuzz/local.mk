# A fuzzer is NAME_fuzz.c, which defines LLVMFuzzerTestOneInput() (see fuzz.h), with its seeds, if
# it has any, in seeds/NAME/. `make check` links it to replay.c, and scripts/fuzz to libFuzzer.

check_LIBRARIES = %D%/libreplay.a
test_fuzz_libreplay_a_SOURCES = %D%/replay.c %D%/fuzz.h
FUZZ_LDADD = %D%/libreplay.a $(LDADD)
EXTRA_DIST += %D%/seeds

fuzzers: $(FUZZERS)
.PHONY: fuzzers

FUZZERS += test/fuzz/text_fuzz
test_fuzz_text_fuzz_LDADD = $(FUZZ_LDADD)

FUZZERS += test/fuzz/rules_fuzz
test_fuzz_rules_fuzz_LDADD = $(FUZZ_LDADD)

FUZZERS += test/fuzz/mirror_fuzz
test_fuzz_mirror_fuzz_LDADD = $(FUZZ_LDADD)

FUZZERS += test/fuzz/config_fuzz
test_fuzz_config_fuzz_LDADD = $(FUZZ_LDADD)
FUZZERS += test/fuzz/wire_fuzz
test_fuzz_wire_fuzz_LDADD = $(FUZZ_LDADD)

FUZZERS += test/fuzz/ldm_fuzz
test_fuzz_ldm_fuzz_LDADD = $(FUZZ_LDADD)

FUZZERS += test/fuzz/description_fuzz
test_fuzz_description_fuzz_LDADD = $(FUZZ_LDADD)

FUZZERS += test/fuzz/bucket_fuzz
test_fuzz_bucket_fuzz_LDADD = $(FUZZ_LDADD)
