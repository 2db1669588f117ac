/* A queue as a sender's source. It keeps the receiver's hold, and what that hold proves, true. */
#pragma once

#include "base/poll_set.h"
#include "pq/cursor.h"
#include "relay/link/grant.h"
#include "usw/session/session.h"

/* All of it is borrowed, and must outlive the source. */
typedef struct queue_source_setup {
    pq *queue;
    const selector *selection;
    const char *feeds;            /* those of the selection, as written; may be NULL */
    const grant *accepted;        /* what is selected but not in here is lost; NULL: no limit */
    const selector *allowed;      /* likewise */
    pq_cursor *cursor;            /* the receiver's, open; may be NULL */
    const selector *held;         /* the part of the selection that is held; NULL: no hold */
    const char *relay, *receiver; /* their names */
    const char *who;              /* for the gap log; NULL: its gaps are not logged */
    int64_t until;                /* an insertion time at which to end; 0: none */
    int64_t owed_since; /* with no position or hold: later products that have left are a gap */
    bool finite;        /* end with what is there now */
    bool rewind;        /* start at `since`, if that is before the receiver's position */
    bool guest;         /* the receiver called us */
    bool unproven;      /* what the cursor passes is no proof of delivery */
} queue_source_setup;

typedef struct queue_source queue_source;

/* Starts `from` the receiver's position; if it has none, at the first product inserted `since`. */
pq_status queue_source_open(const queue_source_setup *setup, const pq_position *from, int64_t since,
                            queue_source **made, pq_error *error);

/* Nothing may be lent. Accepts NULL. */
void queue_source_close(queue_source *self);

usw_source *queue_source_interface(queue_source *self);

/* For a session that has ended: the cursor may now be closed. */
void queue_source_leave_cursor(queue_source *self);

/* Call it at each turn of the loop: it lets go of what an insert is waiting for. It ends a session
 * whose receiver is too slow to give that back, and is then false: cut the connections. */
bool queue_source_make_way(queue_source *self, usw_session *session, int64_t now);

/* The same for a sender that has no session, and fails with PQ_NOT_FOUND. */
pq_status queue_source_let_go(queue_source *self, int64_t now, pq_error *error);
void queue_source_poll_on(const queue_source *self, poll_set *polled);
