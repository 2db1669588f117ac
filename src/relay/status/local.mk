librelay_a_SOURCES += %D%/board.c %D%/board.h %D%/board_file.c %D%/board_file.h
