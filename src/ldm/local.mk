librelay_a_SOURCES += \
	%D%/input.c %D%/input.h \
	%D%/message.c %D%/message.h \
	%D%/queue_file.c %D%/queue_file.h \
	%D%/xdr.c %D%/xdr.h
