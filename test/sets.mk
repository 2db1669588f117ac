SCENARIOS += test/scenario/test_sets.py test/scenario/test_commands_after_filing.py

UNIT_TESTS += test/unit/set_list_test
test_unit_set_list_test_SOURCES = test/unit/set_list_test.c
test_unit_set_list_test_LDADD = $(TEST_LDADD)
SCENARIOS += test/scenario/test_mirror_line.py test/scenario/test_healing.py
SCENARIOS += test/scenario/test_recipes.py
EXTRA_DIST += test/scenario/healing.py
