libqueue_la_SOURCES += \
	%D%/defaults.c %D%/defaults.h \
	%D%/description.c %D%/description.h \
	%D%/feed.c %D%/feed.h \
	%D%/feed_ldm.c %D%/feed_ldm.h \
	%D%/file_read.c %D%/file_read.h \
	%D%/file_state.h \
	%D%/gap.c %D%/gap.h \
	%D%/hasher.c %D%/hasher.h \
	%D%/pattern.c %D%/pattern.h \
	%D%/pattern_cost.c %D%/pattern_cost.h \
	%D%/pattern_pcre.c %D%/pattern_pcre.h \
	%D%/pattern_tree.c %D%/pattern_tree.h \
	%D%/position.h \
	%D%/privacy.c %D%/privacy.h \
	%D%/selector.c %D%/selector.h
