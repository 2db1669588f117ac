librelay_a_SOURCES += \
	%D%/amend.c %D%/amend.h \
	%D%/archive.c %D%/archive.h \
	%D%/archive_flag.c %D%/archive_flag.h \
	%D%/aside.c %D%/aside.h \
	%D%/assembler.c %D%/assembler.h \
	%D%/bucket_medium.c \
	%D%/choose.c %D%/choose.h \
	%D%/direct_io.c %D%/direct_io.h \
	%D%/dot_file.c %D%/dot_file.h \
	%D%/file_sync.c %D%/file_sync.h \
	%D%/filer.c %D%/filer.h \
	%D%/filer_copy.c \
	%D%/filer_create.c \
	%D%/filer_state.h \
	%D%/filer_write.c \
	%D%/folder_medium.c \
	%D%/group.c %D%/group.h \
	%D%/manifest.c %D%/manifest.h \
	%D%/medium.h \
	%D%/object_file.c %D%/object_file.h \
	%D%/run_file.c %D%/run_file.h \
	%D%/run_folder.c %D%/run_folder.h \
	%D%/run_parts.c %D%/run_parts.h \
	%D%/run_set.c %D%/run_set.h \
	%D%/shelf.c %D%/shelf.h \
	%D%/sparse.c %D%/sparse.h
