UNIT_TESTS += test/unit/simulation/simulation_test
test_unit_simulation_simulation_test_SOURCES = test/unit/simulation/simulation_test.c \
	test/unit/simulation/world.h test/unit/simulation/ends.c test/unit/simulation/network.c
test_unit_simulation_simulation_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/pace_test
test_unit_pace_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/part_test
test_unit_part_test_LDADD = $(TEST_LDADD)
UNIT_TESTS += test/unit/wire_test
test_unit_wire_test_LDADD = $(TEST_LDADD)

SCENARIOS += test/scenario/test_access.py test/scenario/test_link.py
SCENARIOS += test/scenario/test_holds.py test/scenario/test_holds_random.py
SCENARIOS += test/scenario/test_outages.py test/scenario/test_remote.py
SCENARIOS += test/scenario/test_receipt_links.py test/scenario/test_restoring.py
SCENARIOS += test/scenario/test_cutting_links.py test/scenario/test_large_chain.py
SCENARIOS += test/scenario/test_runs_on_links.py test/scenario/test_cold_queue.py
SCENARIOS += test/scenario/test_parts.py test/scenario/test_timetable.py
SCENARIOS += test/scenario/test_mirror.py test/scenario/test_mirror_wire.py
EXTRA_DIST += test/scenario/receipts.py
