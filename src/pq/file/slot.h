/* The slot table, which is the truth about what the queue holds. */
#pragma once

#include "pq/file/internal.h"

/* These need no lock when given a copy. */
bool slot_is_sound(const pq *queue, const slot *entry); /* in use, intact, and within the file */
uint64_t slot_proof(const slot *entry);
pq_position slot_position(const pq *queue, const slot *entry);

static inline extent slot_extent(const slot *entry)
{
    if (!entry->description_size)
        return (extent){0};
    uint64_t content = entry->state == SLOT_TRIMMED ? 0 : entry->size;
    return (extent){entry->offset, round_up(PQ_RECORD_BINDING + entry->description_size + content,
                                            PQ_RECORD_ALIGN)};
}

static inline bool slot_has_extent(const slot *entry)
{
    return entry->state != SLOT_FREE && entry->description_size;
}

static inline bool slot_is_entry(const slot *entry)
{
    return entry->state >= SLOT_PRODUCT && entry->state <= SLOT_TRIMMED;
}

static inline bool slot_is_signed(const slot *entry)
{
    return entry->state == SLOT_PRODUCT || entry->state == SLOT_GAP;
}

/* For a draft or a product: whether the counters of files count it. */
static inline bool slot_is_counted(const slot *entry)
{
    return entry->reason != SLOT_UNCOUNTED;
}

/* A number out of range breaks the index, and gives a free slot that is not in the table. */
static inline slot *slot_at(pq *queue, uint64_t number)
{
    if (number - 1 < queue->limits.slots)
        return &queue->slots[number - 1];
    index_broken(queue);
    queue->no_slot = (slot){0};
    return &queue->no_slot;
}

static inline uint32_t slot_number(const pq *queue, const slot *entry)
{
    return entry == &queue->no_slot ? 0 : (uint32_t)(entry - queue->slots) + 1;
}

/* Until its last store, the slot reads as it was, or as unsound. */
void slot_write(const pq *queue, slot *to, slot value);

/* One store. */
void slot_set_state(const pq *queue, slot *entry, slot_state state, uint8_t reason);

static inline bool slot_is_spare(const pq *queue)
{
    return queue->index->slots_used < queue->limits.slots;
}

/* NULL if the index turns out broken. */
slot *slot_take(pq *queue);

/* Frees the slot, but not its extent. */
void slot_give(pq *queue, slot *entry);
