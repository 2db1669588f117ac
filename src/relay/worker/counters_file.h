/* The board's file, and the two locks on it. The supervisor alone holds the first, which says that
 * the relay is running. Its workers inherit the second, which says that some are still alive. */
#pragma once

#include "relay/worker/counters.h"

#include <pthread.h>

typedef struct board_file {
    _Atomic uint64_t magic; /* set last */
    int supervisor;
    int64_t started;
    pthread_mutex_t claiming; /* guards which rows exist; readers do without it */
    _Atomic unsigned used;    /* no row from here on has been claimed */
    board_row rows[BOARD_ROWS];
    char notes[BOARD_NOTES][BOARD_NOTE_SIZE];
} board_file;

struct board {
    char *path;
    int fd, copy_fd; /* the second is board_restore()'s */
    board_file *file;
};
