#include "pq/file/slot.h"

#include "base/checksum_inline.h"
#include "product/description.h"

static uint32_t check_of(const pq *queue, const slot *entry)
{
    return (uint32_t)checksum_short(&entry->seq, offsetof(slot, check) - offsetof(slot, seq),
                                    queue->seed);
}

bool slot_is_sound(const pq *queue, const slot *entry)
{
    uint64_t size = queue->limits.size;
    if (entry->state == SLOT_FREE || entry->state > SLOT_ZOMBIE ||
        entry->check != check_of(queue, entry) || entry->offset > size || entry->size > size ||
        entry->offset % PQ_RECORD_ALIGN || entry->offset + slot_extent(entry).length > size)
        return false;
    if (slot_is_signed(entry) && entry->description_size < DESCRIPTION_MIN)
        return false;
    return !slot_is_entry(entry) ||
           (entry->tally && entry->tally <= entry->seq && entry->seq < SEQ_LIMIT);
}

uint64_t slot_proof(const slot *entry)
{
    return load64(entry->signature) ^ load64(entry->signature + 8);
}

pq_position slot_position(const pq *queue, const slot *entry)
{
    pq_position position = {.seq = entry->seq,
                            .tally = entry->tally,
                            .time = entry->inserted,
                            .proof = slot_proof(entry)};
    memcpy(position.queue_id, queue->identity.id, QUEUE_ID_SIZE);
    return position;
}

static void commit_word(slot *to, uint64_t word)
{
    in_order();
    __atomic_store_n((uint64_t *)&to->state, word, __ATOMIC_RELEASE);
    in_order();
}

void slot_write(const pq *queue, slot *to, slot value)
{
    value.check = check_of(queue, &value);
    memcpy(to, &value, offsetof(slot, state));
    commit_word(to, load64((const char *)&value + offsetof(slot, state)));
}

void slot_set_state(const pq *queue, slot *entry, slot_state state, uint8_t reason)
{
    if (state == SLOT_FREE) {
        commit_word(entry, 0);
        return;
    }
    slot value = *entry;
    value.state = (uint8_t)state;
    value.reason = reason;
    slot_write(queue, entry, value);
}

slot *slot_take(pq *queue)
{
    index_state *index = queue->index;
    uint32_t number = index->spare_slot ? index->spare_slot : ++index->slots_touched;
    slot *taken = slot_at(queue, number);
    if (taken->state != SLOT_FREE)
        index_broken(queue);
    if (index_is_broken(queue))
        return NULL;
    if (index->spare_slot)
        index->spare_slot = queue->chain[number];
    index->slots_used++;
    return taken;
}

void slot_give(pq *queue, slot *entry)
{
    uint32_t number = slot_number(queue, entry);
    slot_set_state(queue, entry, SLOT_FREE, 0);
    queue->chain[number] = queue->index->spare_slot;
    queue->index->spare_slot = number;
    queue->index->slots_used--;
}
