/* A handle on a queue, as the library's own files see it. Unless a declaration says otherwise, an
 * internal function that takes a handle needs the lock. */
#pragma once

#include "base/bytes.h"
#include "pq/file/runtime.h"
#include "pq/index/skiplist.h"
#include "pq/read/fetch.h"
#include "product/defaults.h"
#include "product/hasher.h"

#include <signal.h>

typedef struct pinned_range {
    uint64_t low, high;
} pinned_range;

struct pq {
    char *path;
    char *temporary_name; /* of a new file; handle_free() removes it */
    int fd;
    pq *next_opened; /* see seat_file_open() */
    bool in_memory;
    bool upgraded; /* it has seen to it that the disk says format 2 */
    pq_options options;
    file_identity identity;
    pq_limits limits;
    uint64_t seed; /* from the queue's id */

    uint8_t *map;
    file_sections sections;
    file_marks *marks;
    file_counters *counters;
    shared_state *shared;
    file_cursor *cursors;
    file_gap *gaps;
    slot *slots;
    uint8_t (*history)[PQ_SIGNATURE_SIZE];
    uint8_t *data;

    index_state *index;
    order_entry *order;
    uint32_t *buckets, *chain; /* the chain also links spare slots, and zombies */
    uint32_t *history_buckets, *history_chain;
    extent *extents;
    skiplist by_offset, by_length;
    slot no_slot; /* stands in for one that a broken index cannot give */

    handle_id self;
    sigset_t signals_before;

    /* Worked out at most once while the lock is held. */
    struct {
        int64_t now;
        bool surveyed, shared_out;
        uint64_t evictable; /* a tally */
        unsigned pin_count;
    } turn;
    pinned_range pins[READERS];

    int64_t slow_readers_resume; /* the last turn given to a reader whose pattern is slow */
    disk_fetch fetches[FETCHES];
    pq_cursor *open_cursors;
    bool ignore_history;
    product_defaults defaults;
    hasher *hashing;
    struct staging *staging;
    struct background *background;
    uint64_t syncs_begun, syncs_ended;
};

static inline void index_broken(const pq *queue)
{
    queue->shared->health = INDEX_BROKEN;
}

static inline bool index_is_broken(const pq *queue)
{
    return queue->shared->health == INDEX_BROKEN;
}

/* Call before changing slots or indexes: if the process then dies, the next holder rebuilds. */
static inline void change_begin(const pq *queue)
{
    if (queue->shared->health == INDEX_SOUND)
        queue->shared->health = INDEX_CHANGING;
    in_order();
}

/* A bucket below `count`. Peers choose signatures, so the queue's id is mixed in. */
static inline uint64_t bucket_of(const pq *queue, const uint8_t *signature, uint64_t count)
{
    uint64_t mixed = (load64(signature) ^ queue->seed) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 32) ^ load64(signature + 8)) * UINT64_C(0xd6e8feb86659fd93);
    mixed = (mixed ^ (mixed >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed >> 32) * count >> 32;
}
