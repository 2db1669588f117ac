#include "pq/index/signatures.h"

/* False at the end of a chain, and where damage has bent it. */
static bool goes_on(const pq *queue, uint32_t number, uint64_t steps)
{
    if (number > queue->limits.slots || steps > queue->limits.slots) {
        index_broken(queue);
        return false;
    }
    return number != 0;
}

const slot *signatures_find(pq *queue, const uint8_t *signature)
{
    uint32_t number = *signatures_bucket(queue, signature);
    for (uint64_t steps = 0; goes_on(queue, number, steps); steps++) {
        const slot *entry = slot_at(queue, number);
        if (memcmp(entry->signature, signature, PQ_SIGNATURE_SIZE) == 0) {
            if (slot_is_signed(entry) && slot_is_sound(queue, entry))
                return entry;
            index_broken(queue);
            break;
        }
        number = queue->chain[number];
    }
    return NULL;
}

void signatures_add(pq *queue, const slot *entry)
{
    uint32_t *bucket = signatures_bucket(queue, entry->signature);
    uint32_t number = slot_number(queue, entry);
    queue->chain[number] = *bucket;
    *bucket = number;
}

void signatures_remove(pq *queue, const slot *entry)
{
    uint32_t number = slot_number(queue, entry);
    uint32_t *link = signatures_bucket(queue, entry->signature);
    for (uint64_t steps = 0; goes_on(queue, *link, steps); steps++) {
        if (*link == number) {
            *link = queue->chain[number];
            return;
        }
        link = &queue->chain[*link];
    }
    index_broken(queue);
}
