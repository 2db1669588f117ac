librelay_a_SOURCES += \
	%D%/commands.c %D%/commands.h \
	%D%/follow_up.c %D%/follow_up.h \
	%D%/issuer.c %D%/issuer.h \
	%D%/options.c %D%/options.h \
	%D%/review.c %D%/review.h \
	%D%/worker.c %D%/worker.h
