pqrelay_SOURCES += %D%/main.c %D%/commands.def
pqrelay_SOURCES += %D%/command.c %D%/command.h
pqrelay_SOURCES += %D%/paths.c %D%/paths.h
pqrelay_SOURCES += %D%/progress.c %D%/progress.h
pqrelay_SOURCES += %D%/table.c %D%/table.h
pqrelay_SOURCES += %D%/act.c %D%/scour.c
pqrelay_SOURCES += %D%/standalone.c %D%/standalone.h
include %D%/ldm/local.mk
pqrelay_SOURCES += %D%/shared.c %D%/shared.h
pqrelay_SOURCES += %D%/sizing.c %D%/sizing.h
pqrelay_SOURCES += %D%/walk.c %D%/walk.h
pqrelay_SOURCES += %D%/create.c %D%/insert.c %D%/list.c %D%/cat.c %D%/delete.c %D%/stat.c
pqrelay_SOURCES += %D%/verify.c %D%/resize.c %D%/gaps.c
pqrelay_SOURCES += %D%/intake/intake.c %D%/intake/intake.h
pqrelay_SOURCES += %D%/intake/endless.c %D%/intake/files.c %D%/intake/ldm_stream.c
pqrelay_SOURCES += %D%/cursors.c %D%/cursors.h
pqrelay_SOURCES += %D%/run.c %D%/check.c %D%/release.c %D%/rewind.c %D%/resend.c
