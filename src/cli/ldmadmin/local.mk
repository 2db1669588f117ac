pqrelay_SOURCES += \
	%D%/admin.h \
	%D%/checks.c \
	%D%/files.c \
	%D%/ldmadmin.c \
	%D%/metrics.c \
	%D%/queue.c \
	%D%/resume.c \
	%D%/server.c \
	%D%/takeover.c
