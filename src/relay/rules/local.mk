librelay_a_SOURCES += \
	%D%/check.c %D%/check.h \
	%D%/context.c %D%/context.h \
	%D%/dates.c %D%/dates.h \
	%D%/dispatch.c %D%/dispatch.h \
	%D%/expand.c %D%/expand.h \
	%D%/explain.c %D%/explain.h \
	%D%/guard.c %D%/guard.h \
	%D%/plan.c %D%/plan.h \
	%D%/progress.h \
	%D%/runner.c %D%/runner.h \
	%D%/runner_env.h \
	%D%/spool.c %D%/spool.h \
	%D%/worker.c %D%/worker.h \
	%D%/actions/actions.h \
	%D%/actions/children.c %D%/actions/children.h \
	%D%/actions/command.c \
	%D%/actions/file.c \
	%D%/actions/framing.c %D%/actions/framing.h \
	%D%/actions/outputs.c %D%/actions/outputs.h \
	%D%/actions/wmo.c %D%/actions/wmo.h \
	%D%/match/literals.c %D%/match/literals.h \
	%D%/match/prefilter.c %D%/match/prefilter.h \
	%D%/match/rule.c %D%/match/rule.h \
	%D%/match/table.c %D%/match/table.h
