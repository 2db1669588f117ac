/* The parts of the file that are no promise: who is attached, which the first opener wipes, and the
 * indexes, which can always be rebuilt from the slots. Change either, and raise RUNTIME_VERSION. */
#pragma once

#include "pq/file/format.h"

enum { RUNTIME_VERSION = 1, HANDLES = 1024, READERS = 1024, CACHE_LINE = 64 };
enum { BUCKETS_PER_SLOT = 2 };

/* Names one handle for as long as it lives: its entry in the table, and its generation. */
typedef uint32_t handle_id;

typedef struct shared_handle {
    _Atomic handle_id id;
    int32_t pid;
    uint32_t drafts; /* reservations that die with it */
    uint32_t has_inserted;
} shared_handle;

/* Pins widen only under the lock, and narrow at any time. */
typedef struct shared_reader {
    _Alignas(CACHE_LINE) _Atomic handle_id owner;
    _Atomic uint32_t in_the_way;
    _Atomic uint64_t low, high; /* sequence numbers; none is pinned while `low` is 0 */
    _Atomic uint64_t pacing;    /* its position plus one, if large files wait for it; or 0 */
} shared_reader;

/* See write/pace.c. */
typedef struct shared_pace {
    _Atomic uint64_t mark;
    uint64_t bytes;    /* since it was set */
    uint64_t given_up; /* the last mark that was waited for in vain */
    uint64_t laggards;
    int64_t moved_at; /* when that last changed; clock_steady */
} shared_pace;

typedef struct shared_cursor {
    _Atomic handle_id opener, writer; /* who has it open, and who its partial product */
    _Atomic int64_t filled_at;        /* clock_steady */
    int64_t blocked_at;
} shared_cursor;

typedef enum index_health { INDEX_SOUND, INDEX_CHANGING, INDEX_BROKEN } index_health;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): hot words get their own cache lines */
typedef struct shared_state {
    uint32_t version, generation;
    int32_t attaching_pid;
    uint64_t boot; /* differs once the page cache may have been lost */
    _Atomic uint32_t receipts_word;

    _Alignas(CACHE_LINE) _Atomic uint32_t lock;
    _Atomic uint32_t orphans; /* a handle died with reservations */
    uint32_t health;
    _Atomic uint32_t handles_used;
    uint32_t readers_used, cursors_used; /* these three bound the scans */
    uint64_t safe_floor, safe_ceiling;   /* what a finished sync has recorded */
    uint64_t wanted_floor;
    uint64_t swept_pins; /* a hash of the pins that the zombies were last held against */
    int64_t reaped_at;

    _Alignas(CACHE_LINE) _Atomic uint32_t event_words[2];
    _Atomic uint64_t burials;

    shared_handle handles[HANDLES];
    shared_reader readers[READERS];
    shared_cursor cursors[PQ_CURSORS];
    shared_pace pace;
} shared_state;

_Static_assert(sizeof(shared_state) <= RUNTIME_SIZE, "must fit its section");

/* Slots and extents are numbered from 1; 0 is none. */
typedef struct index_state {
    uint64_t version;
    uint64_t newest;          /* a tally */
    uint64_t products, bytes; /* running totals: see order_entry */
    uint64_t free_bytes;
    _Atomic uint64_t zombie_bytes;
    uint32_t slots_touched, slots_used, spare_slot, zombies;
    uint32_t extents_touched, extents_used, spare_extent, padding;
} index_state;

typedef struct order_entry {
    uint32_t slot;
    uint32_t products; /* the running totals before this entry; only differences mean anything */
    uint64_t bytes;
} order_entry;

typedef struct extent {
    uint64_t offset, length;
} extent;

static inline uint64_t extent_end(extent range)
{
    return range.offset + range.length;
}
