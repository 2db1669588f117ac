UNIT_TESTS += test/unit/board_test test/unit/log_test test/unit/verdict_test
test_unit_board_test_SOURCES = test/unit/board_test.c
test_unit_board_test_LDADD = $(TEST_LDADD)
test_unit_log_test_SOURCES = test/unit/log_test.c
test_unit_log_test_LDADD = $(TEST_LDADD)
test_unit_verdict_test_SOURCES = test/unit/verdict_test.c
test_unit_verdict_test_LDADD = $(TEST_LDADD)

EXTRA_DIST += test/alerts_test.yml
