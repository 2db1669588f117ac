noinst_LTLIBRARIES = libqueue.la
libqueue_la_LIBADD = $(CRYPTO_LIBS) $(XXHASH_LIBS)
libqueue_la_SOURCES =
