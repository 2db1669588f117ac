#include "pq/index/feed_tags.h"

#include "base/error.h"
#include "pq/file/record.h"
#include "pq/inspect.h"
#include "product/description.h"

#include <stdlib.h>

enum { CELLS = 2048, AHEAD = 32 };

/* Feeds met so far, in an open hash that is reported and emptied when half full. */
typedef struct feed_table {
    pq_feed_visitor *visit;
    void *context;
    unsigned used;
    struct cell {
        uint64_t key; /* 0: unused */
        pq_feed_total *total;
    } cells[CELLS];
    pq_feed_total totals[CELLS / 2];
} feed_table;

static uint64_t *tag_of(const pq *queue, const slot *entry)
{
    return (uint64_t *)(queue->extents + queue->by_offset.capacity + 1) - slot_number(queue, entry);
}

static uint64_t mask_of(const slot *entry)
{
    return (entry->seq * UINT64_C(0x9e3779b97f4a7c15) ^ entry->size) * UINT64_C(0xd6e8feb86659fd93);
}

static uint64_t key_of(const pq *queue, const void *description, size_t size)
{
    return description_feed_hash(description, size, queue->seed) | 1;
}

void feed_tag_write(const pq *queue, const slot *entry)
{
    uint64_t *tag = tag_of(queue, entry);
    if ((size_t)((char *)tag - (char *)queue->extents) / sizeof(extent) >
        queue->index->extents_touched)
        *tag = key_of(queue, record_description(queue, entry), entry->description_size) ^
               mask_of(entry);
}

static struct cell *cell_for(feed_table *table, uint64_t key)
{
    size_t at = (key >> 32) % CELLS;
    while (table->cells[at].key && table->cells[at].key != key)
        at = (at + 1) % CELLS;
    return &table->cells[at];
}

static void report(feed_table *table)
{
    for (unsigned i = 0; i < table->used; i++)
        table->visit(table->context, &table->totals[i]);
    memset(table->cells, 0, sizeof table->cells);
    table->used = 0;
}

/* The record is not pinned, so a copy is decoded. NULL: it is damaged, or has just been evicted. */
static struct cell *cell_by_record(const pq *queue, feed_table *table, const slot *entry)
{
    uint8_t copy[DESCRIPTION_MAX];
    size_t size = MIN(entry->description_size, sizeof copy);
    pq_info info;
    if (!slot_is_sound(queue, entry) ||
        !description_decode(memcpy(copy, record_description(queue, entry), size), size, &info))
        return NULL;
    if (table->used == CELLS / 2)
        report(table);
    uint64_t key = key_of(queue, copy, size);
    struct cell *cell = cell_for(table, key);
    if (!cell->key) {
        *cell = (struct cell){key, &table->totals[table->used++]};
        *cell->total = (pq_feed_total){.feed = feed_show(&info)};
    }
    return cell;
}

pq_status pq_count_by_feed(const pq *queue, pq_feed_visitor *visit, void *context, pq_error *error)
{
    feed_table *table = calloc(1, sizeof *table);
    if (!table)
        return error_system(error, "cannot count the products of the queue %s", queue->path);
    table->visit = visit;
    table->context = context;
    uint64_t newest = queue->marks->last_seq;
    uint64_t count = MIN(queue->index->slots_touched, queue->limits.slots);
    pq_prefetch(queue->slots, count * sizeof(slot));
    for (const slot *stored = queue->slots; stored < queue->slots + count; stored++) {
        __builtin_prefetch(stored + AHEAD);
        slot entry = *stored;
        if (entry.state != SLOT_PRODUCT || entry.seq > newest)
            continue;
        struct cell *cell = cell_for(table, *tag_of(queue, stored) ^ mask_of(&entry));
        if (cell->key || (cell = cell_by_record(queue, table, &entry))) {
            cell->total->products += slot_is_counted(&entry);
            cell->total->bytes += entry.size;
        }
    }
    report(table);
    free(table);
    return PQ_OK;
}
