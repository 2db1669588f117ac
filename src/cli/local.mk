pqrelay_SOURCES += %D%/main.c %D%/commands.def
pqrelay_SOURCES += %D%/command.c %D%/command.h
pqrelay_SOURCES += %D%/paths.c %D%/paths.h
pqrelay_SOURCES += %D%/progress.c %D%/progress.h
pqrelay_SOURCES += %D%/table.c %D%/table.h
pqrelay_SOURCES += %D%/scour.c
