pqrelay_SOURCES += %D%/main.c

include %D%/commands/local.mk
include %D%/common/local.mk
include %D%/insert/local.mk
include %D%/ldm/local.mk
include %D%/ldmadmin/local.mk
