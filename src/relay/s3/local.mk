librelay_a_SOURCES += \
	%D%/bucket.c %D%/bucket.h \
	%D%/copy.c %D%/copy.h \
	%D%/credentials.c %D%/credentials.h \
	%D%/journal.c %D%/journal.h \
	%D%/metadata.c %D%/metadata.h \
	%D%/multipart.c %D%/multipart.h \
	%D%/object.c %D%/object.h \
	%D%/reply.c %D%/reply.h \
	%D%/sign.c %D%/sign.h \
	%D%/transport.c %D%/transport.h \
	%D%/upload.c %D%/upload.h
