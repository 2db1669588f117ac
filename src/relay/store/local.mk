librelay_a_SOURCES += \
	%D%/issuer.c %D%/issuer.h \
	%D%/options.c %D%/options.h \
	%D%/review.c %D%/review.h \
	%D%/worker.c %D%/worker.h
