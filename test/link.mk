UNIT_TESTS += test/unit/simulation/simulation_test
test_unit_simulation_simulation_test_SOURCES = test/unit/simulation/simulation_test.c \
	test/unit/simulation/world.h test/unit/simulation/ends.c test/unit/simulation/network.c
test_unit_simulation_simulation_test_LDADD = $(TEST_LDADD)
