/* Inserting what came over a link. It is described and hashed already; it gains a hop; the history
 * of evicted signatures applies to it; and it may fill all of the queue, where local sources stop
 * at half. None of these calls waits for room: on PQ_BUSY, wait for PQ_EVENT_ROOM, for the
 * background sync, or 100 ms, whichever comes first, and try again. */
#pragma once

#include "pq/cursor.h"

typedef struct pq_arrival {
    const void *description; /* one that description_decode() accepted */
    size_t description_size;
    const void *content; /* whole, and verified by the caller */
    pq_status status;    /* set by the call: PQ_OK, PQ_DUPLICATE or PQ_TOO_BIG */
} pq_arrival;

/* Inserts in order. *done counts those that have a status; it is less than `count` only when the
 * result is not PQ_OK. */
pq_status pq_arrive(pq *queue, pq_arrival *arrivals, size_t count, size_t *done, pq_error *error);

/* Puts a gap into the queue's order, for all its readers to meet, and into the gap log as met by
 * `who`. PQ_DUPLICATE: its id is known, or it has made too many hops. */
pq_status pq_arrive_gap(pq *queue, const pq_gap *gap, const char *who, pq_error *error);

/* Sets known[i] to whether signatures[i] is in the queue or its history. */
pq_status pq_knows(pq *queue, const uint8_t (*signatures)[PQ_SIGNATURE_SIZE], size_t count,
                   bool *known, pq_error *error);

/* Adds a signature to the history. A power cut may keep it, so what it stands for must be synced.
 */
void pq_remember(pq *queue, const uint8_t *signature);

/* The sequence number of the product with this signature; 0 if it is not in the queue now. */
uint64_t pq_seq_of(pq *queue, const uint8_t *signature);

/* False while the queue has format 1. */
bool pq_may_have_segments(const pq *queue);

/* Whether this handle's arrivals ignore the history, as a rewound link's must. */
void pq_ignore_history(pq *queue, bool ignore);

/* Reserves room for a product that comes in pieces; PQ_DUPLICATE if it is known. Fill it with
 * pq_write(). pq_commit() gives PQ_DAMAGED if the content fails its checksum. With an inbound
 * `owner` (else NULL), the draft replaces that cursor's partial product, and outlives the process.
 */
pq_status pq_arrive_start(pq *queue, pq_cursor *owner, const void *description, size_t size,
                          pq_draft **made, pq_error *error);

/* Frees an owned draft, but leaves its bytes with the cursor. They stay until they have been idle
 * for a minute and their room is needed, or the machine restarts. */
void pq_draft_park(pq_draft *draft);

/* Takes up a cursor's partial product. PQ_NOT_FOUND: there is none. */
pq_status pq_draft_resume(pq_cursor *owner, pq_draft **resumed, pq_error *error);

/* How much of a cursor's partial product is there (0: it has none), without taking it up. */
uint64_t pq_draft_peek(pq_cursor *owner, uint8_t *signature, uint64_t *content_checksum);

const pq_info *pq_draft_info(const pq_draft *draft);
uint64_t pq_draft_filled(const pq_draft *draft);

/* A small draft that is never filled can be a note, whose content is rewritten at will. Parked, it
 * outlasts any wait for a hold. The read is false if the draft is no note of that size. */
enum { PQ_NOTE_MAX = 512 };
void pq_note_write(pq_draft *note, const void *content);
bool pq_note_read(const pq_draft *note, void *content, size_t size);
void pq_note_touch(pq_draft *note); /* for pq_is_arriving() */

/* Whether some link, by the bytes it wrote after `since` (clock_steady), is still bringing in the
 * product with this signature. */
bool pq_is_arriving(pq *queue, const uint8_t *signature, int64_t since);
