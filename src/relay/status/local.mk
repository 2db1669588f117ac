librelay_a_SOURCES += %D%/board.c %D%/board.h %D%/board_file.c %D%/board_file.h
librelay_a_SOURCES += %D%/queue_claim.c %D%/queue_claim.h
librelay_a_SOURCES += %D%/json.c %D%/json.h %D%/fields.c %D%/fields.h
librelay_a_SOURCES += %D%/capacity.c %D%/capacity.h
librelay_a_SOURCES += %D%/snapshot.c %D%/snapshot.h %D%/diagnosis.c %D%/diagnosis.h
librelay_a_SOURCES += %D%/problems.c %D%/problems.h %D%/hold_problems.c %D%/hold_problems.h
librelay_a_SOURCES += %D%/report.c %D%/report.h %D%/metrics.c %D%/metrics.h
librelay_a_SOURCES += %D%/traffic.c %D%/traffic.h %D%/history.c %D%/history.h
librelay_a_SOURCES += %D%/opentsdb.c %D%/opentsdb.h %D%/monitor.c %D%/monitor.h
librelay_a_SOURCES += %D%/routes.c %D%/routes.h %D%/http.c %D%/http.h
librelay_a_SOURCES += %D%/http_clients.c %D%/http_clients.h
librelay_a_SOURCES += %D%/verdict.c %D%/verdict.h %D%/probe.c %D%/probe.h
librelay_a_SOURCES += %D%/probe_worker.c %D%/probe_worker.h

# routes.c includes the page's files as lists of bytes.
PAGE = %D%/page/index.html %D%/page/page.css %D%/page/page.js %D%/page/chart.js %D%/page/show.js
EXTRA_DIST += $(PAGE)
BUILT_SOURCES += $(PAGE:=.inc)
CLEANFILES += $(PAGE:=.inc)
%D%/routes.$(OBJEXT): $(PAGE:=.inc)

%D%/page/%.inc: %D%/page/%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@
librelay_a_SOURCES += %D%/watch_problems.c %D%/watch_problems.h
