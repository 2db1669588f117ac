EXTRA_DIST += %D%/common.py
EXTRA_DIST += %D%/rules.py
