librelay_a_SOURCES += \
	%D%/input.c %D%/input.h \
	%D%/message.c %D%/message.h \
	%D%/xdr.c %D%/xdr.h
