/* The held reader: gives what its line selects to a destination, in groups, and moves the line's
 * cursor once a group is durable. It passes gaps and obeys `rewind`. A destination's failure is
 * waited out, and all since the cursor is then given again. */
#pragma once

#include "relay/filing/assembly/assembler.h"
#include "relay/worker/worker.h"

/* The first member of its implementation. One group is synced while the next is taken. */
typedef struct destination destination;
struct destination {
    /* The content is unverified: PQ_DAMAGED if it fails its checksum. PQ_INTERRUPTED: dropped,
     * since the worker is to stop. PQ_GAP: given up, and reported. A failure leaves earlier
     * products unharmed. */
    pq_status (*take)(destination *self, const pq_product *product, pq_error *error);
    /* Whether a sync must start before more is taken. */
    bool (*is_full)(destination *self);
    /* Of all that has been taken, which may be nothing. The last one has been finished. */
    void (*start_sync)(destination *self);
    /* PQ_OK: the group is durable, and counted in the worker's row. PQ_AGAIN: not yet, and `wait`
     * is false. PQ_END: none was started. Otherwise both groups have been dropped. */
    pq_status (*finish_sync)(destination *self, bool wait, pq_error *error);
    /* Removes what a crash left half written, since a gap means that it may not come again. */
    void (*sweep)(destination *self);
    /* Other duties, before each step and rest. Gives the longest rest, in milliseconds; or -1. */
    int (*tend)(destination *self);
    assembler *runs; /* which `take` gives segments to; the consumer does all else with it */
    int fd;          /* readable when a sync can be finished */
    /* Set if it is a peer, for which all that is taken is durable at once. The cursor then moves
     * without delay, and a failure shows in this row, which the destination sets up again. */
    counter_row *link;
};

/* Shows, and logs, why a link is down. */
void consumer_note_down(counter_row *link, const pq_error *error);

/* Runs until the worker is to stop, or the queue fails. */
pq_status consumer_run(worker *self, destination *to, pq_error *error);
