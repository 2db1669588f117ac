librelay_a_SOURCES += \
	%D%/members.c %D%/members.h \
	%D%/settle.c %D%/settle.h
