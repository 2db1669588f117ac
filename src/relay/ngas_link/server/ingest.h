/* Puts whole uploads into the queue, and numbers them. Those that come together share their syncs.
 */
#pragma once

#include "relay/ngas_link/server/desk.h"

#include <sys/queue.h>

typedef struct ingest ingest;

ingest *ingest_new(ngas_server *server);
void ingest_free(ingest *way_in);

/* Zero it, and set the first three. */
typedef struct ingest_item {
    ngas_entry entry;
    const void *content;
    int fd; /* has the content, if that is NULL; the entry then has its hashes */
    LIST_ENTRY(ingest_item) claim;
    struct ingest_item *next;
    bool is_settled;
    pq_error failure;
} ingest_item;

/* One upload of an id at a time, so that numbers follow the queue's order. */
void ingest_claim(ingest *way_in, ingest_item *item);
void ingest_release(ingest *way_in, ingest_item *item);

/* Completes item->entry. PQ_OK: the product and its number are on disk. */
pq_status ingest_add(ingest *way_in, const config *settings, ingest_item *item, pq_error *error);
