librelay_a_SOURCES += \
	%D%/caller.c %D%/caller.h \
	%D%/lookout.c %D%/lookout.h \
	%D%/request.c \
	%D%/send.c \
	%D%/serve/calls.c %D%/serve/calls.h \
	%D%/serve/feed.c %D%/serve/feed.h \
	%D%/serve/guest.c %D%/serve/guest.h \
	%D%/serve/serve.c \
	%D%/serve/terms.c %D%/serve/terms.h \
	%D%/workers.h
