librelay_a_SOURCES += \
	%D%/consumer.c %D%/consumer.h \
	%D%/counters.c %D%/counters.h \
	%D%/counters_file.c %D%/counters_file.h \
	%D%/process.c %D%/process.h \
	%D%/queue_claim.c %D%/queue_claim.h \
	%D%/run_meter.c %D%/run_meter.h \
	%D%/runs.c %D%/runs.h \
	%D%/worker.h
