/* How far a link has come in an LDM's queue. An LDM resumes after a signature, and does not say
 * whether it found it. So a link asks for what follows its last product but one: if the last then
 * comes first, nothing was missed. doc/queue-format.md says how a cursor stores this. */
#pragma once

#include "ldm/message.h"
#include "product/position.h"

typedef struct ldm_place {
    uint64_t count; /* of products offered, over all connections */
    union {
        int64_t from;                      /* until there are two: the creation time first asked */
        uint8_t before[PQ_SIGNATURE_SIZE]; /* of the last but one */
    };
    uint32_t created; /* of the last, in seconds */
    uint32_t check;   /* of its signature */
    /* Not stored. */
    bool known;
    uint8_t last[PQ_SIGNATURE_SIZE];
} ldm_place;

/* A product whose presence in the LDM's queue proves that none after it has been dropped. */
typedef struct ldm_witness {
    ldm_place place; /* just after it. While its count is 0, the next product becomes the witness */
    bool was_oldest; /* the link did not resume, so it may have been about to go in any case */
} ldm_witness;

/* A position that is not set, or is in a pqrelay's queue, gives the place of a new link, which
 * starts with products created at `from`. */
ldm_place ldm_place_of(const pq_position *position, int64_t from);
pq_position ldm_place_position(const ldm_place *place);

/* Sets where a class starts. */
void ldm_place_ask(const ldm_place *place, ldm_class *class);

bool ldm_place_is_last(const ldm_place *place, const pq_info *info);
void ldm_place_advance(ldm_place *place, const pq_info *info);
