/* A new queue file, which has no name until it is whole: a failure or a kill leaves nothing.
 * Without O_TMPFILE it has a temporary one, and the next attempt removes what a kill left. */
#pragma once

#include "pq/file/internal.h"

#include <sys/stat.h>

/* Makes an empty queue in the folder of `path`, mapped, with nobody attached. With `replaces`, it
 * takes that identity's id and creation time. Free it with handle_free(). */
pq_status new_file_make(const char *path, const pq_limits *limits, const file_identity *replaces,
                        pq **made, pq_error *error);

/* Marks it clean, syncs it, and gives it its name. With `replaced`, it takes that file's place,
 * owner and group; otherwise PQ_EXISTS if the name is taken. */
pq_status new_file_publish(pq *queue, const struct stat *replaced, pq_error *error);
