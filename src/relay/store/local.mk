librelay_a_SOURCES += %D%/direct.c %D%/direct.h
librelay_a_SOURCES += %D%/filer.c %D%/filer.h
librelay_a_SOURCES += %D%/group.c %D%/group.h
librelay_a_SOURCES += %D%/layout.c %D%/layout.h
librelay_a_SOURCES += %D%/manifest.c %D%/manifest.h
librelay_a_SOURCES += %D%/sparse.c %D%/sparse.h
librelay_a_SOURCES += %D%/store.c %D%/store.h
