librelay_a_SOURCES += \
	%D%/client.h \
	%D%/dial.c %D%/dial.h \
	%D%/fetch.c \
	%D%/probe.c \
	%D%/upload.c
