librelay_a_SOURCES += \
	%D%/catalogue.c %D%/catalogue.h \
	%D%/catalogue_notes.c \
	%D%/catalogue_schema.c %D%/catalogue_schema.h \
	%D%/catalogue_search.c \
	%D%/confirmation.c %D%/confirmation.h \
	%D%/database.c %D%/database.h \
	%D%/id_summary.c %D%/id_summary.h \
	%D%/ledger.c %D%/ledger.h %D%/ledger_rows.c %D%/ledger_schema.h \
	%D%/ngas_index.c %D%/ngas_index.h \
	%D%/owed.c %D%/owed.h \
	%D%/receipt.c %D%/receipt.h \
	%D%/receipts.c %D%/receipts.h
