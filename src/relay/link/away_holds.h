/* Holds whose subscribers are away. Each moves over what its lines do not select, so that it stops
 * the sources only for products that are its own. */
#pragma once

#include "base/poll_set.h"
#include "relay/link/narrowing.h"

/* Zero it, and set the first group. */
typedef struct away_hold {
    selector *lines; /* what its lines select */
    char *who;       /* for the gap log */
    /* The rest belongs to the functions below. */
    bool settled; /* the cursor has these lines in its selection */
    selector *selection;
    narrowing *change;
} away_hold;

/* Works for a few milliseconds. PQ_AGAIN: there is more. PQ_END: it holds nothing. PQ_OK: it has
 * come to something of its own. */
pq_status away_hold_step(away_hold *self, pq *queue, pq_cursor *cursor, pq_error *error);

/* Call it when its reader is back. */
void away_hold_pause(away_hold *self);

/* The holds of all ALLOW lines. Zero it to start. */
typedef struct away_holds {
    struct away_entry *entries;
    size_t count, next;
    int64_t due, looked;
    bool any_empty;
} away_holds;

pq_status away_holds_load(away_holds *self, const config *settings, pq_error *error);
void away_holds_close(away_holds *self);

/* Call it at each turn of the loop. `products`: some have come. */
pq_status away_holds_step(away_holds *self, pq *queue, bool products, int64_t now, pq_error *error);

/* Sets the next turn's deadline. True if new products should wake the loop too. */
bool away_holds_watch(const away_holds *self, poll_set *polled);
