librelay_a_SOURCES += \
	%D%/access.c %D%/access.h \
	%D%/away_holds.c %D%/away_holds.h \
	%D%/grant.c %D%/grant.h \
	%D%/held_start.c %D%/held_start.h \
	%D%/link_counters.c %D%/link_counters.h \
	%D%/narrowing.c %D%/narrowing.h \
	%D%/queue_events.c %D%/queue_events.h \
	%D%/queue_sink.c %D%/queue_sink.h \
	%D%/queue_source.c %D%/queue_source.h \
	%D%/subscription.c %D%/subscription.h
