# A unit test is a CMocka program. A scenario is a pytest file that drives real processes.

TEST_LDADD = $(LDADD) $(CMOCKA_LIBS)
TEST_EXTENSIONS = .py
PY_LOG_COMPILER = $(PYTEST)
AM_PY_LOG_FLAGS = -q -rs -p no:cacheprovider
AM_TESTS_ENVIRONMENT = export PQRELAY_BUILD='$(abs_builddir)' PQRELAY_SOURCE='$(abs_srcdir)' \
	PYTHONDONTWRITEBYTECODE=1 CC='$(CC)' CFLAGS='$(CFLAGS)';
# By name: the folder would bring the build's logs with it.
EXTRA_DIST += $(SCENARIOS) %D%/scenario/browser.py %D%/scenario/conftest.py \
	%D%/scenario/custody.py %D%/scenario/power.py %D%/scenario/network.py %D%/scenario/kills.py \
	%D%/scenario/filing.py %D%/scenario/harness.py %D%/scenario/links.py %D%/scenario/peer.py \
	%D%/scenario/releases.py %D%/scenario/resolver.c %D%/scenario/web.py %D%/tsan.supp
SCENARIOS = %D%/scenario/test_release_1.py %D%/scenario/test_upgrade.py
UNIT_TESTS =
FUZZERS =

include %D%/queue.mk
include %D%/ldm_home.mk
include %D%/link.mk
include %D%/ldm.mk
include %D%/ngas.mk
include %D%/daemon.mk
include %D%/rules.mk
include %D%/sets.mk
include %D%/buckets.mk
include %D%/status.mk
include %D%/fuzz/local.mk

if CAN_TEST
check_PROGRAMS += $(UNIT_TESTS) $(FUZZERS)
TESTS += $(SCENARIOS) $(UNIT_TESTS) $(FUZZERS)
else
check-local:
	@echo "make check needs libcmocka-dev and python3-pytest: install them, and configure again" >&2
	@exit 1
endif

# For scripts/lint: "make tidy/src/base/io.c".
tidy/%: $(BUILT_SOURCES)
	@clang-tidy --quiet $(srcdir)/$* -- $(DEFS) $(AM_CPPFLAGS) -I$(srcdir)/test -std=c11
