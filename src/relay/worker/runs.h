/* What STORE and rules both do with their assembler, besides giving it segments. */
#pragma once

#include "relay/filing/assembly/assembler.h"
#include "relay/worker/counters.h"

/* The owner of the runs that go with this cursor, for free(). A host's name may change, and the
 * hold has moved past what they have, so it is no part of it. */
char *runs_owner(const pq *queue, const char *cursor);

/* Releases what is whole by the cursor's position, `seq`, once that position is on disk. */
pq_status runs_release(assembler *runs, pq *queue, uint64_t seq, pq_error *error);

/* Shows the unfinished runs in the row and, if it has no backlog, expires them. Gives the
 * milliseconds until it is due again; -1 if there are none. */
int runs_tend(assembler *runs, counter_row *row);
