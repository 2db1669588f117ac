librelay_a_SOURCES += \
	%D%/bucket.c %D%/bucket.h \
	%D%/cluster.c %D%/cluster.h \
	%D%/config.c %D%/config.h \
	%D%/cross_check.c %D%/cross_check.h \
	%D%/directives.c %D%/directives.h \
	%D%/endpoint.c \
	%D%/exec.c %D%/exec.h \
	%D%/filter.c %D%/filter.h \
	%D%/host.c %D%/host.h \
	%D%/key.c \
	%D%/ldm/home.c %D%/ldm/home.h \
	%D%/ldm/registry.c %D%/ldm/registry.h \
	%D%/load.c \
	%D%/naming.c %D%/naming.h \
	%D%/options.c %D%/options.h \
	%D%/protocol.c %D%/protocol.h \
	%D%/statement.c %D%/statement.h \
	%D%/users.c %D%/users.h \
	%D%/values.c
