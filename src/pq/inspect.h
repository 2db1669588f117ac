/* The queue's figures. */
#pragma once

#include "product/feed.h"
#include "product/position.h"

#include <pqrelay/pq.h>

const char *pq_path(const pq *queue);
const uint8_t *pq_id(const pq *queue); /* QUEUE_ID_SIZE random bytes, fixed at creation */
pq_limits pq_limits_of(const pq *queue);

/* The first eight bytes of an LDM's own queue. */
#define PQ_LDM_MAGIC "EUQP\0\0\0"

/* Tells a damaged queue from a file that never was one. */
bool pq_starts_as_queue(const char *path);

/* Replaces zeros with the defaults, and checks the ranges. */
pq_status pq_limits_resolve(pq_limits *limits, pq_error *error);

typedef struct pq_stats {
    pq_limits limits;
    uint64_t products, bytes; /* now in the queue; content only */
    uint64_t used_bytes;      /* of limits.size: descriptions and reservations too */
    uint64_t used_slots;      /* of limits.slots: gaps and reservations too */
    uint64_t free_extents, largest_free;
    uint64_t history_used;
    uint64_t oldest_seq, newest_seq; /* 0 if empty */
    int64_t oldest_time, newest_time;
    int64_t created;
    bool slots_limit; /* slots will run out, or have, before bytes do */
    bool sync_failed;
    bool has_evicted;          /* any product; `evicted` counts only the last segment of a file */
    unsigned handles, writers; /* open now, this one included; those that have inserted */
    /* Since creation, with a file in segments as one. A power cut may leave these a little off. */
    uint64_t inserted, inserted_bytes, duplicates, evicted, evicted_bytes, damaged, deleted, gaps;
    uint64_t recoveries;
    uint64_t peak_products, peak_bytes, peak_free_extents;
    /* The shortest stay of an evicted product (-1: none yet), and what was in use then. */
    int64_t shortest_stay;
    uint64_t shortest_stay_bytes, shortest_stay_slots;
} pq_stats;

/* Takes the same short time whatever the queue holds. */
pq_status pq_stat(pq *queue, pq_stats *stats, pq_error *error);

typedef struct pq_feed_total {
    feed_text feed;
    uint64_t products, bytes; /* with a file in segments as one */
} pq_feed_total;

typedef void pq_feed_visitor(void *context, const pq_feed_total *total);

/* Goes through the slots, and keeps no insert waiting. A feed may be reported in several parts. */
pq_status pq_count_by_feed(const pq *queue, pq_feed_visitor *visit, void *context, pq_error *error);
