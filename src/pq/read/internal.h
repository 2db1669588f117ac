/* A reader's walk over the entries. It copies a run of slots in one turn of the lock, and pins
 * them. reader.c moves and pins; select.c turns entries into products and gaps. Call without the
 * lock. */
#pragma once

#include "pq/file/slot.h"
#include "pq/reader.h"

enum { READ_AHEAD = 256 };

struct pq_reader {
    pq *queue;
    shared_reader *pins;
    const selector *selection;
    selector *own_selection;
    unsigned flags;
    int64_t matching;     /* time spent on a peer's pattern since it last yielded */
    int64_t resumes;      /* after a slow match, or while the disk is read */
    page_range in_memory; /* when it last looked */

    pq_position position, before;
    pq_gap pending;    /* told first, if it has a reason */
    uint64_t seen_seq; /* marks->last_seq when it last found nothing more */
    uint64_t burials;  /* as of the read-ahead */
    uint64_t in_hand;  /* a sequence number, or 0 */
    pinned_range kept;
    uint64_t pinned_bytes;

    unsigned next, count, window;
    slot ahead[READ_AHEAD];
};

/* Moves past the next entry, which is then in hand. Also PQ_END, PQ_GAP after an overrun, or
 * PQ_AGAIN while it is fetched from disk. */
pq_status reader_next_entry(pq_reader *reader, const slot **entry, pq_gap *gap, pq_error *error);

/* The entry after the one in hand, if it has been read ahead; else NULL. */
static inline const slot *reader_peek(const pq_reader *reader)
{
    return reader->next < reader->count ? &reader->ahead[reader->next] : NULL;
}

/* The same, reading further ahead if need be. */
const slot *reader_peek_further(pq_reader *reader);

/* For a PQ_READ_NO_WAIT reader: whether the entry's record has yet to be fetched. */
bool reader_must_await_disk(pq_reader *reader, const slot *entry);

/* Moves past the entry that reader_peek() gave. */
void reader_pass(pq_reader *reader);
