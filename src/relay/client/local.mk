librelay_a_SOURCES += \
	%D%/client.h \
	%D%/dial.c %D%/dial.h \
	%D%/fetch.c \
	%D%/ldm/call.c %D%/ldm/call.h \
	%D%/ldm/fetch.c %D%/ldm/fetch.h \
	%D%/ldm/push.c %D%/ldm/push.h \
	%D%/ldm/subscribe.c %D%/ldm/subscribe.h \
	%D%/probe.c \
	%D%/upload.c
