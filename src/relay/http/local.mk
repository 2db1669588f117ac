librelay_a_SOURCES += \
	%D%/clients.c %D%/clients.h \
	%D%/graphs.c %D%/graphs.h \
	%D%/monitor.c %D%/monitor.h \
	%D%/opentsdb.c %D%/opentsdb.h \
	%D%/routes.c %D%/routes.h \
	%D%/search.c %D%/search.h \
	%D%/traffic.c %D%/traffic.h \
	%D%/worker.c %D%/worker.h

# routes.c includes the page's files as lists of bytes.
PAGE = %D%/page/index.html %D%/page/page.css %D%/page/page.js %D%/page/chart.js %D%/page/show.js \
	%D%/page/search.js
EXTRA_DIST += $(PAGE)
BUILT_SOURCES += $(PAGE:=.inc)
CLEANFILES += $(PAGE:=.inc)
%D%/routes.$(OBJEXT): $(PAGE:=.inc)

%D%/page/%.inc: %D%/page/%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@
