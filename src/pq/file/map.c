#include "pq/file/map.h"

#include "base/checksum.h"
#include "base/error.h"
#include "pq/index/free_space.h"
#include "pq/lock/handles.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 * MIB)

typedef struct index_sections {
    uint64_t order, buckets, chain, history_buckets, history_chain, extents, by_offset, by_length;
    uint64_t end;
} index_sections;

/* Used extents lie between the free ones. */
static uint64_t extent_capacity(const pq_limits *limits)
{
    return limits->slots + 1;
}

static uint64_t carve(index_sections *at, uint64_t count, size_t size)
{
    uint64_t start = at->end;
    at->end += round_up(count * size, CACHE_LINE);
    return start;
}

static index_sections index_sections_of(const pq_limits *limits)
{
    index_sections at = {.end = round_up(sizeof(index_state), CACHE_LINE)};
    uint64_t extents = extent_capacity(limits);
    at.order = carve(&at, limits->slots, sizeof(order_entry));
    at.buckets = carve(&at, BUCKETS_PER_SLOT * limits->slots, sizeof(uint32_t));
    at.chain = carve(&at, limits->slots + 1, sizeof(uint32_t));
    at.history_buckets = carve(&at, limits->history, sizeof(uint32_t));
    at.history_chain = carve(&at, limits->history, sizeof(uint32_t));
    at.extents = carve(&at, extents + 1, sizeof(extent));
    at.by_offset = carve(&at, skiplist_links(extents), sizeof(uint32_t));
    at.by_length = carve(&at, skiplist_links(extents), sizeof(uint32_t));
    return at;
}

uint64_t map_index_size(const pq_limits *limits)
{
    return index_sections_of(limits).end;
}

pq_status handle_new(const char *path, const pq_options *options, pq **made, pq_error *error)
{
    pq *queue = calloc(1, sizeof *queue);
    if (!queue || !(queue->path = strdup(path))) {
        free(queue);
        return error_system(error, "cannot open the queue %s", path);
    }
    queue->fd = -1;
    if (options)
        queue->options = *options;
    *made = queue;
    return PQ_OK;
}

static void point_at_indexes(pq *queue, uint8_t *base)
{
    index_sections at = index_sections_of(&queue->limits);
    queue->index = (void *)base;
    queue->order = (void *)(base + at.order);
    queue->buckets = (void *)(base + at.buckets);
    queue->chain = (void *)(base + at.chain);
    queue->history_buckets = (void *)(base + at.history_buckets);
    queue->history_chain = (void *)(base + at.history_chain);
    queue->extents = (void *)(base + at.extents);
    queue->by_offset = (skiplist){.nodes = queue->extents,
                                  .touched = &queue->index->extents_touched,
                                  .health = &queue->shared->health,
                                  .capacity = (uint32_t)extent_capacity(&queue->limits)};
    queue->by_length = queue->by_offset;
    queue->by_length.by_length = true;
    skiplist_place(&queue->by_offset, (void *)(base + at.by_offset));
    skiplist_place(&queue->by_length, (void *)(base + at.by_length));
}

/* On a huge page's boundary, which the kernel does not choose by itself for tmpfs. */
static uint8_t *map_aligned(int fd, size_t size)
{
    size = round_up(size, (size_t)getpagesize());
    uint8_t *room = mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return room;
    size_t lead = HUGE_PAGE - (uintptr_t)room % HUGE_PAGE;
    uint8_t *map = mmap(room + lead, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    munmap(room, map == MAP_FAILED ? size + HUGE_PAGE : lead);
    if (map != MAP_FAILED && lead < HUGE_PAGE)
        munmap(map + size, HUGE_PAGE - lead);
    return map;
}

pq_status handle_map(pq *queue, pq_error *error)
{
    pq_status status = identity_read(queue->fd, queue->path, &queue->identity, error);
    if (status != PQ_OK ||
        (status = file_system_check(queue->fd, queue->path, &queue->in_memory, error)) != PQ_OK)
        return status;
    queue->limits = queue->identity.limits;
    if (queue->identity.index_size < map_index_size(&queue->limits))
        return error_set(error, PQ_DAMAGED, "the queue %s has too little room for its indexes",
                         queue->path);
    queue->seed = load64(queue->identity.id);
    file_sections at = queue->sections = sections_of(&queue->identity);
    uint8_t *map = map_aligned(queue->fd, at.end);
    if (map == MAP_FAILED)
        return error_system(error, "cannot map the queue %s", queue->path);
    madvise(map, at.end, MADV_DONTFORK); /* a child's mapping would keep a dead handle's lock */
    madvise(map, at.end, MADV_DONTDUMP);
    queue->map = map;
    queue->marks = &((file_header *)map)->marks;
    queue->counters = &((file_header *)map)->counters;
    queue->shared = (void *)(map + at.runtime);
    queue->cursors = (void *)(map + at.cursors);
    queue->gaps = (void *)(map + at.gaps);
    queue->slots = (void *)(map + at.slots);
    queue->history = (void *)(map + at.history);
    queue->data = map + at.data;
    point_at_indexes(queue, map + at.index);
    return PQ_OK;
}

void handle_free(pq *queue)
{
    fetches_close(queue);
    if (queue->map)
        munmap(queue->map, queue->sections.end);
    if (queue->temporary_name)
        unlink(queue->temporary_name);
    free(queue->temporary_name);
    seat_file_close(queue);
    hasher_free(queue->hashing);
    free(queue->staging);
    free(queue->path);
    free(queue);
}

uint64_t handle_seal(const pq *queue)
{
    size_t first = offsetof(file_marks, watermark);
    uint64_t seal = checksum_seeded((const char *)queue->marks + first,
                                    offsetof(file_marks, seal) - first, queue->seed);
    return seal << 32 |
           (uint32_t)free_space_checksum(queue, checksum_of(queue->index, sizeof *queue->index));
}
