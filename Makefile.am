# One non-recursive build. Each folder's local.mk adds its own files to the lists below.

ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -DSYSCONFDIR='"$(sysconfdir)"' -I$(srcdir)/include -I$(srcdir)/src \
	-I$(builddir)/src $(CRYPTO_CFLAGS) $(XXHASH_CFLAGS) $(ZMQ_CFLAGS) $(ZSTD_CFLAGS) \
	$(PCRE2_CFLAGS) $(SQLITE_CFLAGS) $(JANSSON_CFLAGS) $(MHD_CFLAGS) $(CURL_CFLAGS) \
	$(EXPAT_CFLAGS) $(ISAL_CFLAGS) $(CRYPT_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fno-semantic-interposition $(WARNINGS)

bin_PROGRAMS = pqrelay
noinst_LIBRARIES = librelay.a
noinst_PROGRAMS =
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE README.md doc scripts

# librelay.a is src/net, usw, ldm, ngas and relay; libqueue.la is src/base, product and pq.
librelay_a_SOURCES =
pqrelay_SOURCES =
pqrelay_LDADD = $(LDADD)
LDADD = librelay.a libqueue.la $(ZMQ_LIBS) $(ZSTD_LIBS) $(SQLITE_LIBS) $(JANSSON_LIBS) \
	$(MHD_LIBS) $(CURL_LIBS) $(EXPAT_LIBS) $(ISAL_LIBS) $(CRYPT_LIBS) -lm

include src/pq/local.mk
include src/base/local.mk
include src/product/local.mk
include src/net/local.mk
include src/usw/local.mk
include src/ldm/local.mk
include src/ngas/local.mk
include src/relay/local.mk
include src/cli/local.mk
include etc/local.mk
include bench/local.mk
include test/local.mk
