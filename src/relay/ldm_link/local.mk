librelay_a_SOURCES += \
	%D%/request.c \
	%D%/workers.h
