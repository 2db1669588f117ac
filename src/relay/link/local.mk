librelay_a_SOURCES += \
	%D%/access.c %D%/access.h \
	%D%/away_holds.c %D%/away_holds.h \
	%D%/cut/cut_arrival.c %D%/cut/cut_arrival.h \
	%D%/cut/cut_files.c %D%/cut/cut_files.h \
	%D%/grant.c %D%/grant.h \
	%D%/held_start.c %D%/held_start.h \
	%D%/ldm/connection.c %D%/ldm/connection.h \
	%D%/ldm/receiver.h \
	%D%/link_counters.c %D%/link_counters.h \
	%D%/narrowing.c %D%/narrowing.h \
	%D%/part_holds.c %D%/part_holds.h \
	%D%/questions.c %D%/questions.h \
	%D%/queue_events.c %D%/queue_events.h \
	%D%/queue_sink.c %D%/queue_sink.h \
	%D%/queue_source.c %D%/queue_source.h \
	%D%/receipt_channel.c %D%/receipt_channel.h \
	%D%/receipt_pump.c %D%/receipt_pump.h \
	%D%/restorer.c %D%/restorer.h \
	%D%/routes.c %D%/routes.h \
	%D%/subscription.c %D%/subscription.h
