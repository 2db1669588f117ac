pqrelay_SOURCES += \
	%D%/endless.c \
	%D%/files.c \
	%D%/inserter.c %D%/inserter.h \
	%D%/ldm_stream.c
