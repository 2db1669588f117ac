UNIT_TESTS += test/unit/feed_test
test_unit_feed_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/plan_test
test_unit_plan_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/prefilter_test
test_unit_prefilter_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/wmo_test
test_unit_wmo_test_LDADD = $(TEST_LDADD)

SCENARIOS += test/scenario/test_audit.py
SCENARIOS += test/scenario/test_scour.py
SCENARIOS += test/scenario/test_act.py
SCENARIOS += test/scenario/test_ldm_names.py
SCENARIOS += test/scenario/test_rules.py
SCENARIOS += test/scenario/test_failed_actions.py
SCENARIOS += test/scenario/test_rules_disks.py
SCENARIOS += test/scenario/test_exit_status.py
EXTRA_DIST += test/scenario/remote_disk.c

UNIT_TESTS += test/unit/assembler_test
test_unit_assembler_test_SOURCES = test/unit/assembler_test.c $(QUEUE_KIT)
test_unit_assembler_test_LDADD = $(TEST_LDADD)
