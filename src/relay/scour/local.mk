librelay_a_SOURCES += \
	%D%/deletions.c %D%/deletions.h \
	%D%/entries.c %D%/entries.h \
	%D%/scour.c %D%/scour.h
