librelay_a_SOURCES += \
	%D%/amend.c %D%/amend.h \
	%D%/archive.c %D%/archive.h \
	%D%/archive_flag.c %D%/archive_flag.h \
	%D%/aside.c %D%/aside.h \
	%D%/assembly/assembler.c %D%/assembly/assembler.h \
	%D%/assembly/run_file.c %D%/assembly/run_file.h \
	%D%/assembly/run_folder.c %D%/assembly/run_folder.h \
	%D%/assembly/run_parts.c %D%/assembly/run_parts.h \
	%D%/assembly/run_set.c %D%/assembly/run_set.h \
	%D%/choose.c %D%/choose.h \
	%D%/dot_file.c %D%/dot_file.h \
	%D%/dot_object.c %D%/dot_object.h \
	%D%/file_sync.c %D%/file_sync.h \
	%D%/filer.c %D%/filer.h \
	%D%/filer_copy.c \
	%D%/filer_create.c \
	%D%/filer_state.h \
	%D%/filer_write.c \
	%D%/group.c %D%/group.h \
	%D%/manifest.c %D%/manifest.h \
	%D%/medium/bucket_medium.c \
	%D%/medium/direct_io.c %D%/medium/direct_io.h \
	%D%/medium/folder_medium.c \
	%D%/medium/medium.h \
	%D%/medium/object_file.c %D%/medium/object_file.h \
	%D%/medium/shelf.c %D%/medium/shelf.h \
	%D%/medium/sparse.c %D%/medium/sparse.h
