#include "pq/index/skiplist.h"

#include "base/bytes.h"
#include "base/checksum.h"

static uint64_t level_size(uint64_t nodes, unsigned level)
{
    return (nodes >> (2 * level)) + 1;
}

uint64_t skiplist_links(uint64_t capacity)
{
    uint64_t links = 0;
    for (unsigned level = 0; level < SKIP_LEVELS; level++)
        links += level_size(capacity, level);
    return links;
}

void skiplist_place(skiplist *list, uint32_t *links)
{
    for (unsigned level = 0; level < SKIP_LEVELS; level++) {
        list->links[level] = links;
        links += level_size(list->capacity, level);
    }
}

void skiplist_clear(const skiplist *list)
{
    for (unsigned level = 0; level < SKIP_LEVELS; level++)
        list->links[level][0] = 0;
}

static unsigned height_of(uint32_t node)
{
    return (unsigned)__builtin_ctz(node) / 2 + 1;
}

static uint32_t touched(const skiplist *list)
{
    return MIN(*list->touched, list->capacity);
}

static unsigned levels_in_use(const skiplist *list)
{
    return (31 - (unsigned)__builtin_clz(touched(list) | 1)) / 2 + 1;
}

static uint32_t *link_of(const skiplist *list, uint32_t node, unsigned level)
{
    return &list->links[level][node >> (2 * level)];
}

static bool precedes(const skiplist *list, extent a, extent b)
{
    return list->by_length && a.length != b.length ? a.length < b.length : a.offset < b.offset;
}

/* Keys must rise along a level, so that no damage can make a walk endless. */
static uint32_t follow(const skiplist *list, uint32_t node, unsigned level)
{
    uint32_t next = *link_of(list, node, level);
    if (next && (next > list->capacity ||
                 (node && !precedes(list, list->nodes[node], list->nodes[next])))) {
        *list->health = INDEX_BROKEN;
        return 0;
    }
    return next;
}

static void descend(const skiplist *list, extent key, uint32_t before[SKIP_LEVELS])
{
    uint32_t node = 0;
    for (unsigned level = levels_in_use(list); level-- > 0;) {
        uint32_t next;
        while ((next = follow(list, node, level)) && precedes(list, list->nodes[next], key))
            node = next;
        before[level] = node;
    }
}

uint32_t skiplist_before(const skiplist *list, extent key)
{
    uint32_t before[SKIP_LEVELS] = {0};
    descend(list, key, before);
    return before[0];
}

uint32_t skiplist_next(const skiplist *list, uint32_t node)
{
    return follow(list, node, 0);
}

void skiplist_insert(const skiplist *list, uint32_t node)
{
    uint32_t before[SKIP_LEVELS] = {0};
    descend(list, list->nodes[node], before);
    for (unsigned level = 0; level < height_of(node); level++) {
        *link_of(list, node, level) = *link_of(list, before[level], level);
        *link_of(list, before[level], level) = node;
    }
}

void skiplist_remove(const skiplist *list, uint32_t node)
{
    uint32_t before[SKIP_LEVELS] = {0};
    descend(list, list->nodes[node], before);
    for (unsigned level = 0; level < height_of(node); level++) {
        if (*link_of(list, before[level], level) != node)
            *list->health = INDEX_BROKEN;
        *link_of(list, before[level], level) = *link_of(list, node, level);
    }
}

bool skiplist_is_sound(const skiplist *list, uint64_t count)
{
    uint32_t last[SKIP_LEVELS] = {0};
    for (uint32_t node = 0; (node = skiplist_next(list, node)); count--) {
        for (unsigned level = 0; level < height_of(node); level++) {
            if (*link_of(list, last[level], level) != node)
                return false;
            last[level] = node;
        }
    }
    for (unsigned level = 0; level < SKIP_LEVELS; level++)
        if (*link_of(list, last[level], level))
            return false;
    return count == 0;
}

uint64_t skiplist_checksum(const skiplist *list, uint64_t seed)
{
    for (unsigned level = 0; level < SKIP_LEVELS; level++)
        seed = checksum_seeded(list->links[level],
                               level_size(touched(list), level) * sizeof(uint32_t), seed);
    return seed;
}
