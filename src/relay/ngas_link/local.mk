librelay_a_SOURCES += \
	%D%/call.c %D%/call.h \
	%D%/deliver.c %D%/deliver.h \
	%D%/pace.h \
	%D%/send.c \
	%D%/serve.c \
	%D%/workers.h \
	%D%/server/admit.c \
	%D%/server/check.c \
	%D%/server/clients.c %D%/server/clients.h \
	%D%/server/desk.c %D%/server/desk.h \
	%D%/server/exchange.c %D%/server/exchange.h \
	%D%/server/ingest.c %D%/server/ingest.h \
	%D%/server/lookup.c %D%/server/lookup.h \
	%D%/server/pool.c %D%/server/pool.h \
	%D%/server/query.c \
	%D%/server/retrieve.c \
	%D%/server/server.c %D%/server/server.h \
	%D%/server/spool.c %D%/server/spool.h \
	%D%/server/stored.c %D%/server/stored.h \
	%D%/server/subscribe.c \
	%D%/server/upload.c \
	%D%/server/versions.c %D%/server/versions.h
