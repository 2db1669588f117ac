librelay_a_SOURCES += \
	%D%/answer.h %D%/answer_fetch.c %D%/answer_run.c \
	%D%/channel.c %D%/channel.h \
	%D%/compare.c \
	%D%/fetch.c \
	%D%/mirror.c %D%/mirror.h \
	%D%/offer.c %D%/offer.h \
	%D%/outbox.c %D%/outbox.h \
	%D%/partial.c %D%/partial.h \
	%D%/pass.c %D%/pass.h \
	%D%/scope.c %D%/scope.h \
	%D%/source.c %D%/source.h \
	%D%/triggers.c %D%/triggers.h \
	%D%/wire.c %D%/wire.h \
	%D%/worker.c %D%/worker.h
