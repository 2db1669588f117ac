/* What the files of a queue_source share. queue_source.c has the invariants. */
#pragma once

#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "relay/link/narrowing.h"
#include "relay/link/queue_source.h"

#include <string.h>

struct queue_source {
    usw_source source;
    queue_source_setup setup;
    pq_reader *reader;
    pq_product product;
    usw_found in_hand;   /* USW_FOUND_NOTHING if there is nothing */
    pq_position foreign; /* the receiver's, if this queue cannot have issued it */
    pq_position sent;    /* the furthest that a receiver can have been told of */
    uint64_t last_seq;
    bool lending;
    int64_t in_the_way_since;
    narrowing *change;    /* nothing is sent until it is done */
    pq_gap_entry *untold; /* losses to narrower selections, which are sent first */
    size_t untold_count;
    int64_t told_before; /* the receiver knows of those that ended before this */
    pq_gap refused;      /* not yet in the program's log */
    int64_t refusals_due;
    pq_error fault; /* of a call that cannot fail, for the next peek */
};

static inline void note_lost(queue_source *self, uint64_t seq)
{
    if (self->setup.cursor)
        pq_cursor_lost(self->setup.cursor, seq);
}

static inline bool is_ours(const queue_source *self, const pq_position *position)
{
    return !memcmp(position->queue_id, pq_id(self->setup.queue), QUEUE_ID_SIZE);
}

static inline bool is_replacement(const queue_source *self)
{
    return self->in_hand == USW_FOUND_GAP && self->source.gap.reason == PQ_GAP_REPLACED &&
           !self->source.gap.hops && position_is_set(&self->foreign);
}

/* Makes the reader, and puts it and the cursor where queue_source_open() was asked to. */
pq_status source_start(queue_source *self, const pq_position *from, int64_t since, pq_error *error);

/* Takes up source.gap, a loss that happened here, and logs it. */
usw_found source_hold_own_gap(queue_source *self, const char *where);

/* Passes the product just read, which the receiver may not have. Such are logged together. */
usw_found source_pass_refused(queue_source *self);
void source_tell_refusals(queue_source *self);

pq_status source_store_selection(const queue_source *self, const selector *selection,
                                 pq_error *error);

/* Works on a change of selection, and then gives its gaps. USW_FOUND_NOTHING: read on. */
usw_found source_find_untold(queue_source *self, pq_error *error);
