librelay_a_SOURCES += \
	%D%/access.c %D%/access.h \
	%D%/away.c %D%/away.h \
	%D%/client.h \
	%D%/dial.c %D%/dial.h \
	%D%/fetch.c \
	%D%/grant.c %D%/grant.h \
	%D%/guest.c %D%/guest.h \
	%D%/inlet.c %D%/inlet.h \
	%D%/lookup.c %D%/lookup.h \
	%D%/measure.c \
	%D%/narrowing.c %D%/narrowing.h \
	%D%/news.c %D%/news.h \
	%D%/outlet.c %D%/outlet.h \
	%D%/push.c \
	%D%/report.c %D%/report.h \
	%D%/request.c \
	%D%/resume.c %D%/resume.h \
	%D%/serve.c \
	%D%/standing.c %D%/standing.h \
	%D%/subscription.c %D%/subscription.h \
	%D%/upload.c \
	%D%/workers.h
