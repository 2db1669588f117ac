librelay_a_SOURCES += \
	%D%/audit_problems.c %D%/audit_problems.h \
	%D%/capacity.c %D%/capacity.h \
	%D%/diagnosis.c %D%/diagnosis.h \
	%D%/fields.c %D%/fields.h \
	%D%/find.c %D%/find.h \
	%D%/hold_problems.c %D%/hold_problems.h \
	%D%/json.c %D%/json.h \
	%D%/large_files.c %D%/large_files.h \
	%D%/losses.c %D%/losses.h \
	%D%/metrics.c %D%/metrics.h \
	%D%/mirror/mirrors.c %D%/mirror/mirrors.h \
	%D%/part_problems.c %D%/part_problems.h \
	%D%/problems.c %D%/problems.h \
	%D%/report.c %D%/report.h \
	%D%/snapshot.c %D%/snapshot.h \
	%D%/store_problems.c %D%/store_problems.h \
	%D%/watch_problems.c %D%/watch_problems.h \
	%D%/where/where.c %D%/where/where.h %D%/where/internal.h \
	%D%/where/watched.c
