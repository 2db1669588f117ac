EXTRA_DIST += test/alerts_test.yml

UNIT_TESTS += test/unit/counters_test
test_unit_counters_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/log_test
test_unit_log_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/verdict_test
test_unit_verdict_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/units_test
test_unit_units_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/text_test
test_unit_text_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/lines_test
test_unit_lines_test_LDADD = $(TEST_LDADD)
SCENARIOS += test/scenario/test_patterns.py
UNIT_TESTS += test/unit/selector_test
test_unit_selector_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/description_test
test_unit_description_test_LDADD = $(TEST_LDADD)

SCENARIOS += test/scenario/test_status.py test/scenario/test_metrics.py test/scenario/test_page.py
SCENARIOS += test/scenario/test_probe.py test/scenario/test_install.py test/scenario/test_packaging.py
SCENARIOS += test/scenario/test_keys.py test/scenario/test_limits.py
EXTRA_DIST += test/scenario/mocks.py

UNIT_TESTS += test/unit/queue_fork_test
test_unit_queue_fork_test_SOURCES = test/unit/queue_fork_test.c $(QUEUE_KIT)
test_unit_queue_fork_test_LDADD = $(TEST_LDADD)
SCENARIOS += test/scenario/test_health.py
SCENARIOS += test/scenario/test_status_figures.py test/scenario/test_search.py
SCENARIOS += test/scenario/test_find_text.py
SCENARIOS += test/scenario/test_custody_invariant.py
