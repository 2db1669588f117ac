librelay_a_SOURCES += \
	%D%/audit.c %D%/audit.h \
	%D%/reader.c %D%/reader.h \
	%D%/rows.c %D%/rows.h \
	%D%/schedule.c %D%/schedule.h \
	%D%/unknown.c %D%/unknown.h
