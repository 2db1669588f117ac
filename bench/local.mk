EXTRA_DIST += %D%/common.py
EXTRA_DIST += %D%/rules.py
EXTRA_DIST += %D%/folders.py %D%/tree.py
EXTRA_DIST += %D%/link.py %D%/path.py
EXTRA_DIST += %D%/inserts.py
noinst_PROGRAMS += %D%/queue_speed
EXTRA_DIST += %D%/run %D%/report.py %D%/mix.py
EXTRA_DIST += %D%/audit.py
