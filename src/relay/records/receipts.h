/* A relay's receipt store: a SQLite file beside the queue, which any worker or command adds to, and
 * reads in order from a mark. It keeps only the last word on each matter, for a week or until it
 * has 256 MiB, so a reader keeps what it needs. A power cut may lose the last entries, other than
 * withdrawals; questions bring them back.
 *
 * The file is opened when it is needed. A failure is remembered: later calls do nothing until
 * receipts_commit() has reported it, and then the file is opened afresh. A damaged one is logged,
 * set aside and begun anew. One thread at a time may use a handle. */
#pragma once

#include "relay/records/receipt.h"

#include <pqrelay/pq.h>

typedef struct receipts receipts;

/* Each commit that adds something signals PQ_EVENT_RECEIPTS on `queue`, from whatever thread: wait
 * for it with pq_events_open(). With a NULL `queue` it is opened for that moment, if it can be;
 * and a handle that has only read then reports damage, but does not mend it. */
receipts *receipts_open(const char *queue_path, pq *queue);
void receipts_close(receipts *store); /* accepts NULL */

/* Adds this relay's own word, and sets its `issued`. This is how STORE, audit and scour give and
 * withdraw receipts; to ask, see relay/link/receipts/questions.h. Other writers wait until the
 * commit. */
void receipts_issue(receipts *store, const receipt *entry);

/* Adds a peer's word, unless it is no news: the store has it already, or a later one. */
void receipts_add(receipts *store, const receipt *entry);
bool receipts_is_news(receipts *store, const receipt *entry);

/* Ends any reading or writing; call it before waiting. On a failure nothing since the last commit
 * was added: do it again later. system_errno is ENOSPC if the disk is full. */
pq_status receipts_commit(receipts *store, pq_error *error);

/* The entry lasts for the call, which must not use the store. False: stop after this one. */
typedef bool receipt_visitor(void *context, const receipt *entry);

/* Visits the entries after *mark (0: all), in order, and moves *mark past each. Marks are worth
 * saving: they hold across restarts, and across the loss of the store. True if it was stopped. */
bool receipts_read(receipts *store, int64_t *mark, receipt_visitor *visit, void *context);
bool receipts_read_questions(receipts *store, int64_t *mark, receipt_visitor *visit, void *context);

/* Visits the entries about any file with this id. */
void receipts_find(receipts *store, const char *id, receipt_visitor *visit, void *context);

/* Replaces `id` with the next one that has entries; false if there is none. */
bool receipts_next_id(receipts *store, char id[PQ_ID_MAX + 1]);

typedef struct receipt_verdict {
    receipt_reason reason;
    char relay[PQ_ORIGIN_MAX + 1], text[RECEIPT_TEXT_MAX + 1];
} receipt_verdict;

/* The gravest reason that stands for the file with this id and signature; REASON_NONE if none. */
receipt_verdict receipts_reason(receipts *store, const char *id, const uint8_t *signature);

/* What is kept for each held link, under its cursor's name. */
typedef struct receipt_link {
    int64_t mark; /* how far we have come in the peer's store */
    bool too_old; /* the peer's release has no receipts */
} receipt_link;

receipt_link receipts_link(receipts *store, const char *name);
void receipts_set_link(receipts *store, const char *name, receipt_link link);

/* When a damaged store was last set aside, or a lost one begun anew; 0 if never. For `status`. */
int64_t receipts_lost_at(receipts *store);

/* A source frees its disk only on receipts, which a full disk would keep out. So it sets some room
 * aside, in a file that a commit which meets a full disk deletes. */
void receipts_reserve_room(receipts *store);
