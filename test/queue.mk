SCENARIOS += test/scenario/test_insert.py test/scenario/test_queue.py test/scenario/test_library.py
SCENARIOS += test/scenario/test_formats.py test/scenario/test_segments.py
EXTRA_DIST += test/formats

QUEUE_KIT = test/unit/queue_kit.c test/unit/queue_kit.h

UNIT_TESTS += test/unit/queue_model_test
test_unit_queue_model_test_SOURCES = test/unit/queue_model_test.c $(QUEUE_KIT)
test_unit_queue_model_test_LDADD = $(TEST_LDADD)

UNIT_TESTS += test/unit/queue_crash_test
test_unit_queue_crash_test_SOURCES = test/unit/queue_crash_test.c $(QUEUE_KIT)
test_unit_queue_crash_test_LDADD = $(TEST_LDADD)

UNIT_TESTS += test/unit/queue_power_test
test_unit_queue_power_test_SOURCES = test/unit/queue_power_test.c $(QUEUE_KIT)
test_unit_queue_power_test_LDADD = $(TEST_LDADD)

UNIT_TESTS += test/unit/queue_reader_test
test_unit_queue_reader_test_SOURCES = test/unit/queue_reader_test.c $(QUEUE_KIT)
test_unit_queue_reader_test_LDADD = $(TEST_LDADD)

UNIT_TESTS += test/unit/queue_cursor_test
test_unit_queue_cursor_test_SOURCES = test/unit/queue_cursor_test.c $(QUEUE_KIT)
test_unit_queue_cursor_test_LDADD = $(TEST_LDADD)

UNIT_TESTS += test/unit/segment_test
test_unit_segment_test_SOURCES = test/unit/segment_test.c $(QUEUE_KIT)
test_unit_segment_test_LDADD = $(TEST_LDADD)

FUZZERS += test/fuzz/queue_fuzz
test_fuzz_queue_fuzz_SOURCES = test/fuzz/queue_fuzz.c $(QUEUE_KIT)
test_fuzz_queue_fuzz_LDADD = $(FUZZ_LDADD) $(CMOCKA_LIBS)
