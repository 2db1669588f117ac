SCENARIOS += test/scenario/test_sets.py test/scenario/test_commands_after_filing.py

UNIT_TESTS += test/unit/set_list_test
test_unit_set_list_test_SOURCES = test/unit/set_list_test.c
test_unit_set_list_test_LDADD = $(TEST_LDADD)
