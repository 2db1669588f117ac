librelay_a_SOURCES += \
	%D%/dns.c %D%/dns.h \
	%D%/identity.h \
	%D%/tcp.c %D%/tcp.h \
	%D%/tcp_info.h
