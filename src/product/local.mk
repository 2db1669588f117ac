libqueue_la_SOURCES += \
	%D%/cutter.c %D%/cutter.h \
	%D%/defaults.c %D%/defaults.h \
	%D%/description.c %D%/description.h \
	%D%/feed.c %D%/feed.h \
	%D%/feed_ldm.c %D%/feed_ldm.h \
	%D%/file_read.c %D%/file_read.h \
	%D%/file_state.h \
	%D%/gap.c %D%/gap.h \
	%D%/hasher.c %D%/hasher.h \
	%D%/part.c %D%/part.h \
	%D%/pattern.c %D%/pattern.h \
	%D%/pattern/cost.c %D%/pattern/cost.h \
	%D%/pattern/pcre.c %D%/pattern/pcre.h \
	%D%/pattern/tree.c %D%/pattern/tree.h \
	%D%/position.h \
	%D%/privacy.c %D%/privacy.h \
	%D%/run.c \
	%D%/segment.c %D%/segment.h \
	%D%/selector.c %D%/selector.h
