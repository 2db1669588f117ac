librelay_a_SOURCES += \
	%D%/age_index.c %D%/age_index.h \
	%D%/ask.c %D%/ask.h \
	%D%/confirm.c %D%/confirm.h \
	%D%/delivery.c %D%/delivery.h \
	%D%/examine.c %D%/examine.h \
	%D%/intake.c %D%/intake.h \
	%D%/large_file.c %D%/large_file.h \
	%D%/marker.c %D%/marker.h \
	%D%/overlap.c %D%/overlap.h \
	%D%/pending.c %D%/pending.h \
	%D%/pruning.c %D%/pruning.h \
	%D%/removal.c %D%/removal.h \
	%D%/report.c \
	%D%/resend.c \
	%D%/result.c %D%/result.h \
	%D%/start.c \
	%D%/tree.c %D%/tree.h \
	%D%/watcher.h \
	%D%/worker.c %D%/worker.h \
	%D%/discover/discover.c %D%/discover/discover.h \
	%D%/discover/inotify.c %D%/discover/inotify.h \
	%D%/discover/mounts.c %D%/discover/mounts.h \
	%D%/discover/scan.c %D%/discover/scan.h
