libqueue_la_SOURCES += \
	%D%/alloc.c %D%/alloc.h \
	%D%/bytes.h \
	%D%/checksum.c %D%/checksum.h %D%/checksum_inline.h \
	%D%/clock.c %D%/clock.h \
	%D%/error.c %D%/error.h \
	%D%/file_system.c %D%/file_system.h \
	%D%/io.c %D%/io.h \
	%D%/lines.c %D%/lines.h \
	%D%/poll_set.c %D%/poll_set.h \
	%D%/random.h \
	%D%/text.c %D%/text.h \
	%D%/thread.c %D%/thread.h \
	%D%/timetable.c %D%/timetable.h \
	%D%/units.c %D%/units.h
