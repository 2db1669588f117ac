/* Inserting whole records, many to a turn of the lock. Call without the lock. */
#pragma once

#include "pq/file/internal.h"

enum { BATCH_MAX = 128 };

typedef struct batch_item {
    const void *description, *content;
    const uint8_t *signature;
    uint64_t size;
    uint16_t description_size;
    uint8_t reason; /* for its slot; set by the call */
    bool paced;     /* likewise */
    slot_state state;
    pq_status status; /* PQ_AGAIN until it is settled; those settled beforehand are passed over */
    uint64_t seq;
} batch_item;

/* Settles up to BATCH_MAX items, in order. After a failure, the rest are still PQ_AGAIN. */
pq_status batch_insert(pq *queue, batch_item *items, size_t count, bool arrival, pq_error *error);
