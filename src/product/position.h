/* A place in one queue's order: just after an entry. Only that queue can interpret it; others
 * store it and hand it back. It is stored and sent as these 48 little-endian bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { QUEUE_ID_SIZE = 16 };

typedef struct pq_position {
    uint8_t queue_id[QUEUE_ID_SIZE]; /* all zero: no position yet */
    uint64_t seq;
    uint64_t tally; /* entries up to here, which gives a gap its count */
    int64_t time;   /* the entry's insertion time, which gives a gap its start */
    uint64_t proof; /* a hash of the entry's signature, which exposes a restored queue; or 0 */
} pq_position;

_Static_assert(sizeof(pq_position) == 48, "part of the file format and the protocol");

static inline bool position_is_set(const pq_position *position)
{
    static const uint8_t none[QUEUE_ID_SIZE];
    return memcmp(position->queue_id, none, sizeof none) != 0;
}
