#include "pq/index/free_space.h"

#include "base/checksum.h"

void free_space_clear(pq *queue)
{
    index_state *index = queue->index;
    index->extents_touched = index->extents_used = index->spare_extent = 0;
    index->free_bytes = 0;
    skiplist_clear(&queue->by_offset);
    skiplist_clear(&queue->by_length);
}

/* Spare nodes are linked through their offsets. */
static void add(pq *queue, extent range)
{
    index_state *index = queue->index;
    uint32_t node = index->spare_extent ? index->spare_extent : ++index->extents_touched;
    if (node == 0 || node > queue->by_offset.capacity) {
        index_broken(queue);
        return;
    }
    if (index->spare_extent)
        index->spare_extent = (uint32_t)queue->extents[node].offset;
    index->extents_used++;
    queue->extents[node] = range;
    skiplist_insert(&queue->by_offset, node);
    skiplist_insert(&queue->by_length, node);
}

/* `range` keeps the node's place among the offsets; an empty one removes it. */
static void reshape(pq *queue, uint32_t node, extent range)
{
    skiplist_remove(&queue->by_length, node);
    if (range.length) {
        queue->extents[node] = range;
        skiplist_insert(&queue->by_length, node);
        return;
    }
    skiplist_remove(&queue->by_offset, node);
    queue->extents[node] = (extent){queue->index->spare_extent, 0};
    queue->index->spare_extent = node;
    queue->index->extents_used--;
}

static uint32_t best_fit(const pq *queue, uint64_t length)
{
    if (length > queue->index->free_bytes)
        return 0;
    return skiplist_next(&queue->by_length,
                         skiplist_before(&queue->by_length, (extent){0, length}));
}

uint64_t free_space_largest(const pq *queue)
{
    uint32_t node = skiplist_before(&queue->by_length, (extent){0, UINT64_MAX});
    return node ? queue->extents[node].length : 0;
}

bool free_space_fits(const pq *queue, uint64_t length)
{
    return best_fit(queue, length) != 0;
}

bool free_space_take(pq *queue, uint64_t length, uint64_t *offset)
{
    uint32_t node = best_fit(queue, length);
    if (!node)
        return false;
    extent found = queue->extents[node];
    uint64_t size = space_size(queue);
    if (found.length < length || found.length > size || found.offset > size - found.length ||
        found.offset % PQ_RECORD_ALIGN) {
        index_broken(queue);
        return false;
    }
    *offset = found.offset;
    queue->index->free_bytes -= length;
    reshape(queue, node, (extent){found.offset + length, found.length - length});
    return true;
}

uint64_t free_space_give(pq *queue, extent freed)
{
    if (!freed.length)
        return 0;
    uint32_t below = skiplist_before(&queue->by_offset, freed);
    uint32_t above = skiplist_next(&queue->by_offset, below);
    extent lower = queue->extents[below], upper = queue->extents[above];
    if ((below && extent_end(lower) > freed.offset) ||
        (above && upper.offset < extent_end(freed))) {
        index_broken(queue);
        return 0;
    }
    queue->index->free_bytes += freed.length;
    bool joins_lower = below && extent_end(lower) == freed.offset;
    bool joins_upper = above && upper.offset == extent_end(freed);
    extent merged = {joins_lower ? lower.offset : freed.offset,
                     freed.length + (joins_lower ? lower.length : 0) +
                         (joins_upper ? upper.length : 0)};
    if (joins_lower && joins_upper)
        reshape(queue, above, (extent){0});
    if (joins_lower || joins_upper)
        reshape(queue, joins_lower ? below : above, merged);
    else
        add(queue, merged);
    return merged.length;
}

void free_space_take_back(pq *queue, extent wanted)
{
    if (!wanted.length)
        return;
    uint32_t node = skiplist_before(&queue->by_offset, (extent){wanted.offset + 1, 0});
    extent found = queue->extents[node];
    if (!node || extent_end(found) < extent_end(wanted)) {
        index_broken(queue);
        return;
    }
    queue->index->free_bytes -= wanted.length;
    reshape(queue, node, (extent){found.offset, wanted.offset - found.offset});
    if (extent_end(found) > extent_end(wanted))
        add(queue, (extent){extent_end(wanted), extent_end(found) - extent_end(wanted)});
}

uint64_t free_space_checksum(const pq *queue, uint64_t seed)
{
    uint64_t nodes = MIN(queue->index->extents_touched, queue->by_offset.capacity);
    seed = checksum_seeded(queue->extents + 1, nodes * sizeof(extent), seed);
    return skiplist_checksum(&queue->by_length, skiplist_checksum(&queue->by_offset, seed));
}
