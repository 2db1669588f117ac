libqueue_la_SOURCES += \
	%D%/alloc.c %D%/alloc.h \
	%D%/bytes.h \
	%D%/checksum.c %D%/checksum.h \
	%D%/clock.c %D%/clock.h \
	%D%/description.c %D%/description.h \
	%D%/error.c %D%/error.h \
	%D%/feed.c %D%/feed.h \
	%D%/feed_ldm.c %D%/feed_ldm.h \
	%D%/file_system.c %D%/file_system.h \
	%D%/gap.c %D%/gap.h \
	%D%/hasher.c %D%/hasher.h \
	%D%/io.c %D%/io.h \
	%D%/lines.c %D%/lines.h \
	%D%/pattern.c %D%/pattern.h \
	%D%/pattern_cost.c %D%/pattern_cost.h \
	%D%/pattern_pcre.c %D%/pattern_pcre.h \
	%D%/pattern_tree.c %D%/pattern_tree.h \
	%D%/position.h \
	%D%/privacy.c %D%/privacy.h \
	%D%/selector.c %D%/selector.h \
	%D%/text.c %D%/text.h \
	%D%/thread.c %D%/thread.h \
	%D%/units.c %D%/units.h
