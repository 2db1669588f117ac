librelay_a_SOURCES += %D%/arrival.c %D%/arrival.h
librelay_a_SOURCES += %D%/entries.c %D%/entries.h
librelay_a_SOURCES += %D%/scour.c %D%/scour.h
