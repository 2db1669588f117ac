/* The gap log: the last 256 losses, for operators. Readers do not depend on it. */
#pragma once

#include <pqrelay/pq.h>

enum { PQ_GAP_LOG = 256 };

typedef struct pq_gap_entry {
    int64_t logged;
    char who[128]; /* the link, worker or command that met it */
    pq_gap gap;
} pq_gap_entry;

/* The same gap from the same `who` is logged once. */
pq_status pq_gap_log(pq *queue, const pq_gap *gap, const char *who, pq_error *error);

/* Oldest first. */
pq_status pq_gap_list(pq *queue, pq_gap_entry entries[PQ_GAP_LOG], size_t *count, pq_error *error);
