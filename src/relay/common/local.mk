librelay_a_SOURCES += \
	%D%/findings.c %D%/findings.h \
	%D%/log.c %D%/log.h \
	%D%/parallel.c %D%/parallel.h \
	%D%/path.c %D%/path.h \
	%D%/path_template.c %D%/path_template.h \
	%D%/product_environment.c %D%/product_environment.h \
	%D%/safe_path.c %D%/safe_path.h \
	%D%/set_list.c %D%/set_list.h
