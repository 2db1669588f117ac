librelay_a_SOURCES += \
	%D%/crc.c %D%/crc.h \
	%D%/document.c %D%/document.h \
	%D%/request.c %D%/request.h \
	%D%/table.c %D%/table.h \
	%D%/text.c %D%/text.h
