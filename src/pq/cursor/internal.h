/* A cursor as the handle that has it open knows it. */
#pragma once

#include "pq/file/internal.h"

struct pq_cursor {
    pq *queue;
    pq_cursor *next; /* of this handle's */
    file_cursor *stored;
    pq_position position;
    uint64_t serial, rewinds_taken;
    bool borrowed;
};

/* Takes the lock and finds the cursor; on failure, the lock is not held. */
pq_status cursor_lock(pq *queue, pq_cursor_kind kind, const char *name, file_cursor **found,
                      pq_error *error);
