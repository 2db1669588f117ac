librelay_a_SOURCES += \
	%D%/ledger.c %D%/ledger.h
