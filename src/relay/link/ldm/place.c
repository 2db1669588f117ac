#include "relay/link/ldm/place.h"

#include "base/bytes.h"
#include "base/checksum.h"

#define NO_QUEUE "an LDM's queue.."

enum { STORED = offsetof(ldm_place, known) };

_Static_assert(sizeof NO_QUEUE == QUEUE_ID_SIZE + 1 &&
                   QUEUE_ID_SIZE + STORED == sizeof(pq_position),
               "part of the file format");

ldm_place ldm_place_of(const pq_position *position, int64_t from)
{
    ldm_place place = {.from = from};
    if (!memcmp(position->queue_id, NO_QUEUE, QUEUE_ID_SIZE))
        memcpy(&place, (const char *)position + QUEUE_ID_SIZE, STORED);
    return place;
}

pq_position ldm_place_position(const ldm_place *place)
{
    pq_position position;
    memcpy(mempcpy(&position, NO_QUEUE, QUEUE_ID_SIZE), place, STORED);
    return position;
}

void ldm_place_ask(const ldm_place *place, ldm_class *class)
{
    /* Any time but 0 would hide older products that were inserted later. */
    class->resumes = place->count >= 2;
    class->from = class->resumes ? 0 : place->from;
    memcpy(class->signature, place->before, PQ_SIGNATURE_SIZE);
}

static uint32_t check_of(const pq_info *info)
{
    return (uint32_t)checksum_of(info->signature, PQ_SIGNATURE_SIZE);
}

bool ldm_place_is_last(const ldm_place *place, const pq_info *info)
{
    return place->count && place->check == check_of(info);
}

void ldm_place_advance(ldm_place *place, const pq_info *info)
{
    if (place->known && !memcmp(place->last, info->signature, PQ_SIGNATURE_SIZE))
        return; /* it was offered twice */
    /* After a gap the last is gone, and the one before it serves as well. */
    if (place->known)
        memcpy(place->before, place->last, PQ_SIGNATURE_SIZE);
    place->count += place->known || !place->count;
    place->known = true;
    memcpy(place->last, info->signature, PQ_SIGNATURE_SIZE);
    place->check = check_of(info);
    place->created = (uint32_t)(MAX(info->created, 0) / SECOND);
}
