EXTRA_DIST += %D%/common.py
