/* Records in the data area. None of this needs the lock: the caller has pinned or reserved them. */
#pragma once

#include "pq/file/slot.h"

static inline uint64_t record_length(uint64_t description_size, uint64_t size)
{
    return round_up(PQ_RECORD_BINDING + description_size + size, PQ_RECORD_ALIGN);
}

static inline uint8_t *record_description(const pq *queue, const slot *entry)
{
    return queue->data + entry->offset + PQ_RECORD_BINDING;
}

static inline uint8_t *record_content(const pq *queue, const slot *entry)
{
    return record_description(queue, entry) + entry->description_size;
}

/* With `hop`, the stored description has one more. */
void record_describe(const pq *queue, const slot *entry, const void *description, bool hop);

pq_status record_fill(const pq *queue, const slot *entry, uint64_t at, const void *bytes,
                      size_t size, pq_error *error);

/* Both of those, for a record that is whole in memory. */
pq_status record_write(const pq *queue, const slot *entry, const void *description, bool hop,
                       const void *content, pq_error *error);

/* Ties the record to its sequence number in this queue, so that no older one can pass for it. */
void record_bind(const pq *queue, const slot *entry);

/* True only of a product whose description is intact. The slot need not be sound. */
bool record_id_lacks(const pq *queue, const slot *entry, const char *text, size_t length);

/* Each is false if the record is damaged. */
bool record_read_info(const pq *queue, const slot *entry, pq_info *info);
bool record_read_gap(const pq *queue, const slot *entry, pq_gap *gap);
bool record_content_is_intact(const void *content, const pq_info *info);
bool record_is_intact(const pq *queue, const slot *entry);
