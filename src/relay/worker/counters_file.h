/* The counters' file, and the two locks on it. The supervisor alone holds the first, which says
 * that the relay is running. Its workers inherit the second, which says that some are still alive.
 */
#pragma once

#include "relay/worker/counters.h"

#include <pthread.h>

typedef struct counters_file {
    _Atomic uint64_t magic; /* set last */
    int supervisor;
    int64_t started;
    pthread_mutex_t claiming; /* guards which rows exist; readers do without it */
    _Atomic unsigned used;    /* no row from here on has been claimed */
    counter_row rows[COUNTERS_ROWS];
    char notes[COUNTERS_NOTES][COUNTERS_NOTE_SIZE];
    char refusal[ROW_ERROR_SIZE];
    _Atomic uint64_t end_magic; /* lost if the file is cut anywhere */
} counters_file;

struct counters {
    char *path;
    int fd, copy_fd; /* the second is counters_restore()'s */
    counters_file *file;
};

/* For the supervisor. If the file is cut short in place, no process of the relay crashes, but the
 * rows are lost. Renew it once no worker is left. */
bool counters_are_damaged(const counters *table);
pq_status counters_renew(counters *table, pq_error *error);

/* Why the last reload was refused; "", or false, if it was not. */
void counters_set_refusal(counters *table, const char *cause);
bool counters_read_refusal(const counters *table, char cause[ROW_ERROR_SIZE]);
