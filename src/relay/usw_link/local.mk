librelay_a_SOURCES += \
	%D%/peer.c %D%/peer.h \
	%D%/reconnect.c %D%/reconnect.h \
	%D%/request.c \
	%D%/send.c \
	%D%/serve.c \
	%D%/workers.h
