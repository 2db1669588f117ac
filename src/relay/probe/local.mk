librelay_a_SOURCES += \
	%D%/trials.c %D%/trials.h \
	%D%/verdict.c %D%/verdict.h \
	%D%/worker.c %D%/worker.h
