librelay_a_SOURCES += %D%/layout.c %D%/layout.h
