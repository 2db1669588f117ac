/* What an NGAS listener remembers, in a SQLite file beside the queue: which bytes each version
 * number of an id stands for, and the subscriptions. doc/records.md has the schema. Transactions
 * and failures are those of database.h. */
#pragma once

#include "relay/records/database.h"

#include <pqrelay/product.h>

pq_status ngas_index_open(const char *queue_path, database_mode mode, database **opened,
                          pq_error *error);

typedef struct ngas_entry {
    int64_t number, time; /* the second: of its ingestion */
    int64_t crc;          /* zlib's, if that has been computed here; else -1 */
    uint64_t queue, seq;  /* of an upload here: the start of the queue's id, and its place */
    pq_info info;
} ngas_entry;

/* One block, for free(). */
ngas_entry *ngas_entry_copy(const ngas_entry *entry);

/* By number. The entry lasts for the call. */
void ngas_index_entries(database *index, const char *id,
                        void (*visit)(void *context, const ngas_entry *entry), void *context);

/* Sets entry->number: the one that this product has already, or else the next. */
void ngas_index_add(database *index, ngas_entry *entry);
void ngas_index_set_crc(database *index, const ngas_entry *entry);

/* From now on no upload gets a number below this. */
void ngas_index_skip_to(database *index, int64_t number);

typedef struct ngas_subscription {
    char id[1024], url[1024];
    char target[1024]; /* the URL's path and query */
    int64_t since;
    bool is_paused;
} ngas_subscription;

/* By the cursor of its SEND line. False, with zeros, if there is none. */
bool ngas_index_subscription(database *index, const char *cursor, ngas_subscription *found);
void ngas_index_subscribe(database *index, const char *cursor, const ngas_subscription *wanted);
