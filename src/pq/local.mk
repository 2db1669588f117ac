lib_LTLIBRARIES = libpqrelay.la
libpqrelay_la_SOURCES =
libpqrelay_la_LIBADD = libqueue.la
libpqrelay_la_LDFLAGS = -version-info 0:0:0 -export-symbols $(srcdir)/%D%/libpqrelay.sym
EXTRA_libpqrelay_la_DEPENDENCIES = %D%/libpqrelay.sym
EXTRA_DIST += %D%/libpqrelay.sym
pkginclude_HEADERS = include/pqrelay/pq.h include/pqrelay/product.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = %D%/libpqrelay.pc

noinst_LTLIBRARIES = libqueue.la
libqueue_la_LIBADD = $(CRYPTO_LIBS) $(XXHASH_LIBS) $(PCRE2_LIBS) -lm
libqueue_la_SOURCES = \
	%D%/arrival.c %D%/arrival.h \
	%D%/attach.h \
	%D%/audit.c \
	%D%/batch.c %D%/batch.h \
	%D%/bell.c %D%/bell.h \
	%D%/blank.c %D%/blank.h \
	%D%/blocks.c %D%/blocks.h \
	%D%/commit.c %D%/commit.h \
	%D%/create.c \
	%D%/cursor.c %D%/cursor.h \
	%D%/cursor_table.c \
	%D%/delete.c \
	%D%/draft.c \
	%D%/flusher.c %D%/flusher.h \
	%D%/futex.c %D%/futex.h \
	%D%/gaplog.c %D%/gaplog.h \
	%D%/hold.c %D%/hold.h \
	%D%/insert.c \
	%D%/inspect.c %D%/inspect.h \
	%D%/layout.c %D%/layout.h \
	%D%/lock.c %D%/lock.h \
	%D%/loss.c %D%/loss.h \
	%D%/map.c %D%/map.h \
	%D%/mark.c %D%/mark.h \
	%D%/open.c \
	%D%/open_cursor.h \
	%D%/order.c %D%/order.h \
	%D%/origin.c %D%/origin.h \
	%D%/partial.c %D%/partial.h \
	%D%/pins.c %D%/pins.h \
	%D%/queue.h \
	%D%/read.c \
	%D%/reader.c %D%/reader.h \
	%D%/reading.h \
	%D%/rebuild.c %D%/rebuild.h \
	%D%/record.c %D%/record.h \
	%D%/remembered.c %D%/remembered.h \
	%D%/resize.c \
	%D%/room.c %D%/room.h \
	%D%/runtime.h \
	%D%/salvage.c %D%/salvage.h \
	%D%/seat.c %D%/seat.h \
	%D%/signatures.c %D%/signatures.h \
	%D%/skiplist.c %D%/skiplist.h \
	%D%/slot.c %D%/slot.h \
	%D%/space.c %D%/space.h \
	%D%/sync.c %D%/sync.h \
	%D%/syncing.h \
	%D%/tiling.c %D%/tiling.h \
	%D%/upkeep.h \
	%D%/verify.c
libqueue_la_SOURCES += %D%/from_file.h
