/* The queue file, as doc/queue-format.md describes it. Everything here is a compatibility promise;
 * the parts that are not (who is attached, and the indexes) are in runtime.h. */
#pragma once

#include "pq/cursor.h"
#include "pq/gap_log.h"
#include "pq/reader.h"
#include "product/gap.h"
#include "product/position.h"

#include <stdatomic.h>

#define QUEUE_MAGIC "pqrelay\n"
#define SEQ_LIMIT (UINT64_C(1) << 53) /* JSON readers keep integers exact below this */

/* A queue has the first format until it takes a reserved product: see upgrade.h. */
enum { QUEUE_FORMAT_FIRST = 1, QUEUE_FORMAT = 2, SECTOR = 512, PAGE = 4096 };

/* Written once, but for the format and the check. */
typedef struct file_identity {
    char magic[8];
    uint64_t format;
    uint8_t id[QUEUE_ID_SIZE];
    int64_t created;
    pq_limits limits;
    uint64_t index_size;
    uint64_t check;
} file_identity;

/* What recovery relies on. It fills one sector, so the disk has it as it stood at some instant. */
typedef struct file_marks {
    uint64_t dirty;
    uint64_t sync_errno;
    uint64_t watermark;        /* a tally: all up to it is on disk */
    uint64_t floor, floor_seq; /* a tally, and its number: only what is up to it may be evicted */
    uint64_t ceiling;          /* sequence numbers are issued up to this */
    _Atomic uint64_t last_seq;
    struct {
        uint64_t seq, tally;
        int64_t time;
        uint64_t proof;
    } evicted;
    uint64_t history_count;
    uint64_t seal; /* of these marks and the free-space index, while not dirty */
} file_marks;

typedef struct file_counters {
    uint64_t inserted, inserted_bytes, duplicates, evicted, evicted_bytes, damaged, deleted, gaps;
    uint64_t recoveries;
    uint64_t peak_products, peak_bytes, peak_free_extents;
    int64_t shortest_stay; /* valid once anything has been evicted */
    uint64_t shortest_stay_bytes, shortest_stay_slots;
} file_counters;

typedef struct file_header {
    _Alignas(SECTOR) file_identity identity;
    _Alignas(SECTOR) file_marks marks;
    _Alignas(SECTOR) file_counters counters;
} file_header;

typedef enum slot_state {
    SLOT_FREE,
    SLOT_DRAFT,   /* reserved; `seq` names the owner */
    SLOT_PRODUCT, /* this state and the next three are entries: they have a place in the order */
    SLOT_GAP,     /* a loss further up the chain; its description is an encoded gap */
    SLOT_BURIED,  /* a product that was deleted or damaged */
    SLOT_TRIMMED, /* the same, with the room of its content given back */
    SLOT_ZOMBIE,  /* evicted, but still pinned */
} slot_state;

/* The `reason` of a draft or a product for which product_is_counted() is false. */
enum { SLOT_UNCOUNTED = 1 };

/* The last eight bytes are written in one store, which is the commit point of every change. */
typedef struct slot {
    int64_t inserted; /* not under `check`: it is corrected after a wrong step of the clock */
    uint64_t seq;
    uint64_t tally; /* counts entries, with no holes */
    uint64_t offset, size;
    uint8_t signature[PQ_SIGNATURE_SIZE];
    uint8_t state, reason;
    uint16_t description_size; /* 0: it has no record */
    uint32_t check;
} slot;

/* Added to a cursor's index to make the owner of its partial product. */
#define OWNER_CURSOR (UINT64_C(1) << 32)

typedef struct saved_position {
    pq_position position;
    uint64_t note;   /* the newest tally that it relies on; in a live one, the caller's own */
    uint64_t serial; /* the later of two copies has the higher one */
    uint64_t check;
} saved_position;

typedef struct file_cursor {
    /* Positions are saved in pairs, so that one is whole while the other is written. */
    _Alignas(SECTOR) saved_position moved[2];
    saved_position saved[2], live[2];
    int64_t moved_at;
    uint64_t released, proven_after, lost_through;
    uint64_t selection_check;
    int64_t rewind_since;
    _Atomic uint64_t rewinds_asked;
    uint64_t rewinds_done;
    uint64_t rewound_from; /* a sequence number; 0 once the cursor is back there */

    _Alignas(SECTOR) uint64_t kind; /* 0: unused */
    uint64_t salt;                  /* keeps a removed cursor's positions from counting */
    uint64_t held, max_bytes;
    int64_t max_age;
    char name[PQ_CURSOR_NAME_MAX + 1];
    uint64_t partial_slot, partial_boot;
    _Atomic uint64_t partial_filled;
    /* Hints for a subscriber's hold. Each may be 0, and a program may ignore them. */
    int64_t declared_at;
    uint64_t passed_after, passed_through;
    uint8_t holder[PQ_CURSOR_HOLDER_SIZE];

    _Alignas(SECTOR) char selection[PQ_CURSOR_SELECTION_MAX + 1];
} file_cursor;

typedef struct file_gap {
    _Alignas(SECTOR) uint64_t check;
    uint64_t number; /* from 1 */
    int64_t logged;
    char who[128];
    uint8_t gap[GAP_SIZE];
} file_gap;

_Static_assert(sizeof(file_identity) == 88 && sizeof(file_marks) == 104 &&
                   sizeof(file_counters) == 120 && sizeof(file_header) == 1536,
               "part of the file format");
_Static_assert(sizeof(slot) == 64 && offsetof(slot, state) == 56, "part of the file format");
_Static_assert(sizeof(saved_position) == 72 && sizeof(file_cursor) == 2048 &&
                   offsetof(file_cursor, kind) == 512 &&
                   offsetof(file_cursor, partial_slot) == 808 && sizeof(file_gap) == 512,
               "part of the file format");

/* Where each section starts. */
typedef struct file_sections {
    uint64_t runtime, cursors, gaps, slots, history, index, data, end;
} file_sections;

enum { RUNTIME_SIZE = 39 * PAGE };

file_sections sections_of(const file_identity *identity);

uint64_t identity_check(const file_identity *identity);

/* Reads an open file's identity, and refuses, with cause and remedy, what is no usable queue. */
pq_status identity_read(int fd, const char *path, file_identity *identity, pq_error *error);

/* Refuses a network file system. *in_memory tells whether syncs there cost nothing. */
pq_status file_system_check(int fd, const char *path, bool *in_memory, pq_error *error);

/* Keeps the compiler from moving stores across this point, for whoever finds them after a kill. */
static inline void in_order(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}
