librelay_a_SOURCES += \
	%D%/check_config.c %D%/check_config.h \
	%D%/kinds.c %D%/kinds.h \
	%D%/prepare_queue.c %D%/prepare_queue.h \
	%D%/supervisor.c %D%/supervisor.h \
	%D%/systemd.c %D%/systemd.h \
	%D%/workers.c %D%/workers.h
