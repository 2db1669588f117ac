librelay_a_SOURCES += \
	%D%/entries.c %D%/entries.h \
	%D%/scour.c %D%/scour.h
