pqrelay_SOURCES += \
	%D%/hourly.c %D%/hourly.h \
	%D%/ldm.c %D%/ldm.h \
	%D%/ldmping.c \
	%D%/ldmsend.c \
	%D%/log.c %D%/log.h \
	%D%/names.def \
	%D%/notifyme.c \
	%D%/pqact.c \
	%D%/pqcat.c \
	%D%/pqcheck.c \
	%D%/pqcreate.c \
	%D%/pqexpire.c \
	%D%/pqinsert.c \
	%D%/pqmon.c \
	%D%/pqsend.c \
	%D%/remote.c %D%/remote.h \
	%D%/regutil.c \
	%D%/rtstats.c \
	%D%/scour.c \
	%D%/site.c

# The names are links in a folder of their own, so that they shadow LDM's programs only for those
# who put it in their PATH.
ldmdir = $(pkglibexecdir)/ldm
LDM_NAMES = `sed -n 's/^LDM_NAME(\(.*\))$$/\1/p' $(srcdir)/%D%/names.def`

all-local: ldm/pqact
ldm/pqact: $(srcdir)/%D%/names.def | pqrelay$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) ldm && for name in $(LDM_NAMES); do ln -sf ../pqrelay ldm/$$name; done

install-exec-local:
	$(MKDIR_P) '$(DESTDIR)$(ldmdir)'
	for name in $(LDM_NAMES); do \
		ln -sfr '$(DESTDIR)$(bindir)/pqrelay' '$(DESTDIR)$(ldmdir)'/$$name || exit; \
	done

uninstall-local:
	for name in $(LDM_NAMES); do rm -f '$(DESTDIR)$(ldmdir)'/$$name; done

CLEANFILES += ldm/*
