/* Making room: the oldest entries are evicted, strictly in order, and only if that will do. */
#pragma once

#include "pq/file/slot.h"
#include "pq/lock/lock.h"

typedef enum eviction_verdict {
    ROOM_MADE,
    ROOM_RETRY,      /* let go of the lock, and ask again */
    ROOM_AFTER_SYNC, /* the marks on disk do not allow it yet */
    ROOM_HELD,
    ROOM_CROWDED, /* by pins, or others' reservations */
    ROOM_PACED,   /* see pace.h */
} eviction_verdict;

/* One writer's attempts to get room. Start with zeros, but for `arrival` and `paced`. */
typedef struct eviction_request {
    bool arrival;
    bool paced; /* pace_applies() to the product */
    eviction_verdict verdict;
    uint64_t size; /* of the product that got that verdict */
    wait_timer waiting;
} eviction_request;

/* PQ_TOO_BIG if it could never fit. Needs no lock. */
pq_status eviction_check_size(const pq *queue, uint64_t description_size, uint64_t size,
                              pq_error *error);

/* Reserves a slot and an extent for `draft`, which has its owner, sizes and signature. NULL: see
 * request->verdict. */
slot *eviction_reserve(pq *queue, eviction_request *request, slot draft);

/* Frees a reservation. */
void eviction_release(pq *queue, slot *draft);

/* Lets go of the lock, and does what the verdict calls for: a sync, a wait, or neither. PQ_OK:
 * lock, and try again. */
pq_status eviction_unlock_and_wait(pq *queue, eviction_request *request, pq_error *error);
