librelay_a_SOURCES += %D%/path.h
