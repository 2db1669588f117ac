pqrelay_SOURCES += \
	%D%/act.c \
	%D%/audit.c \
	%D%/cat.c \
	%D%/check.c \
	%D%/commands.def \
	%D%/create.c \
	%D%/delete.c \
	%D%/find.c %D%/gaps.c \
	%D%/get.c \
	%D%/insert.c \
	%D%/keygen.c \
	%D%/list.c \
	%D%/mirror.c \
	%D%/notify.c \
	%D%/probe.c \
	%D%/release.c \
	%D%/resend.c \
	%D%/resize.c \
	%D%/rewind.c \
	%D%/run.c \
	%D%/scour.c \
	%D%/send.c \
	%D%/stat.c \
	%D%/status.c \
	%D%/verify.c \
	%D%/where.c
