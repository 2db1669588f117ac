librelay_a_SOURCES += \
	%D%/beneath.c %D%/beneath.h \
	%D%/findings.c %D%/findings.h \
	%D%/log.c %D%/log.h

include %D%/config/local.mk
include %D%/daemon/local.mk
include %D%/link/local.mk
include %D%/rules/local.mk
include %D%/scour/local.mk
include %D%/status/local.mk
include %D%/store/local.mk
include %D%/watch/local.mk
