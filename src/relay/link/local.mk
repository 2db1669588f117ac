librelay_a_SOURCES += %D%/client.h
