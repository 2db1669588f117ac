librelay_a_SOURCES += \
	%D%/peer.c %D%/peer.h \
	%D%/peer/greeting.h %D%/peer/rivals.c %D%/peer/sender.c %D%/peer/subscriber.c \
	%D%/reconnect.c %D%/reconnect.h \
	%D%/request.c \
	%D%/send.c \
	%D%/serve.c \
	%D%/workers.h
