pqrelay_SOURCES += \
	%D%/command.c %D%/command.h \
	%D%/cursors.c %D%/cursors.h \
	%D%/get_owner.c %D%/get_owner.h \
	%D%/listing.c %D%/listing.h \
	%D%/mirroring.c %D%/mirroring.h \
	%D%/paths.c %D%/paths.h \
	%D%/progress.c %D%/progress.h \
	%D%/queue_options.c %D%/queue_options.h \
	%D%/remote.c %D%/remote.h \
	%D%/run_rules.c %D%/run_rules.h \
	%D%/sizing.c %D%/sizing.h \
	%D%/status_text.c %D%/status_text.h \
	%D%/table.c %D%/table.h \
	%D%/walk.c %D%/walk.h \
	%D%/whole_files.c %D%/whole_files.h
