lib_LTLIBRARIES = libpqrelay.la
libpqrelay_la_SOURCES =
libpqrelay_la_LIBADD = libqueue.la
libpqrelay_la_LDFLAGS = -version-info 1:0:1 -export-symbols $(srcdir)/%D%/libpqrelay.sym
EXTRA_libpqrelay_la_DEPENDENCIES = %D%/libpqrelay.sym
EXTRA_DIST += %D%/libpqrelay.sym
pkginclude_HEADERS = include/pqrelay/pq.h include/pqrelay/product.h include/pqrelay/segment.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = %D%/libpqrelay.pc

noinst_LTLIBRARIES = libqueue.la
libqueue_la_LIBADD = $(CRYPTO_LIBS) $(XXHASH_LIBS) $(PCRE2_LIBS) -lm
libqueue_la_SOURCES =
libqueue_la_SOURCES += \
	%D%/arrival.h \
	%D%/cursor.h \
	%D%/events.h \
	%D%/from_file.h \
	%D%/gap_log.h \
	%D%/inspect.h \
	%D%/reader.h \
	%D%/reserved.h \
	%D%/sync.h \
	%D%/upkeep.h \
	%D%/cursor/cursor.c \
	%D%/cursor/gap_log.c \
	%D%/cursor/hold.c %D%/cursor/hold.h \
	%D%/cursor/internal.h \
	%D%/cursor/loss.c %D%/cursor/loss.h \
	%D%/cursor/saved_position.c %D%/cursor/saved_position.h \
	%D%/cursor/table.c \
	%D%/file/attach.h \
	%D%/file/blocks.c %D%/file/blocks.h \
	%D%/file/create.c \
	%D%/file/format.c %D%/file/format.h \
	%D%/file/inspect.c \
	%D%/file/internal.h \
	%D%/file/map.c %D%/file/map.h \
	%D%/file/new_file.c %D%/file/new_file.h \
	%D%/file/open.c \
	%D%/file/record.c %D%/file/record.h \
	%D%/file/resize.c \
	%D%/file/runtime.h \
	%D%/file/slot.c %D%/file/slot.h \
	%D%/file/upgrade.c %D%/file/upgrade.h \
	%D%/index/buckets.c %D%/index/buckets.h \
	%D%/index/feed_tags.c %D%/index/feed_tags.h \
	%D%/index/free_space.c %D%/index/free_space.h \
	%D%/index/history.c %D%/index/history.h \
	%D%/index/order.c %D%/index/order.h \
	%D%/index/signatures.c %D%/index/signatures.h \
	%D%/index/skiplist.c %D%/index/skiplist.h \
	%D%/index/used_space.c %D%/index/used_space.h \
	%D%/lock/events.c \
	%D%/lock/futex.c %D%/lock/futex.h \
	%D%/lock/handles.c %D%/lock/handles.h \
	%D%/lock/lock.c %D%/lock/lock.h \
	%D%/read/fetch.c %D%/read/fetch.h \
	%D%/read/internal.h \
	%D%/read/pins.c %D%/read/pins.h \
	%D%/read/reader.c \
	%D%/read/select.c \
	%D%/repair/check_indexes.c \
	%D%/repair/rebuild.c %D%/repair/rebuild.h \
	%D%/repair/salvage.c %D%/repair/salvage.h \
	%D%/repair/verify.c \
	%D%/sync/flusher.c %D%/sync/flusher.h \
	%D%/sync/internal.h \
	%D%/sync/sync.c \
	%D%/write/arrival.c \
	%D%/write/batch.c %D%/write/batch.h \
	%D%/write/commit.c %D%/write/commit.h \
	%D%/write/cutting.c %D%/write/cutting.h \
	%D%/write/delete.c \
	%D%/write/draft.c %D%/write/draft.h \
	%D%/write/eviction.c %D%/write/eviction.h \
	%D%/write/from_file.c \
	%D%/write/insert.c \
	%D%/write/pace.c %D%/write/pace.h \
	%D%/write/repeats.c %D%/write/repeats.h \
	%D%/write/partial.c %D%/write/partial.h \
	%D%/write/stream.c
