/* What follows filing, in a thread of its own so that it holds none up: markers whose sets have
 * become whole are filed, and commands are run. */
#pragma once

#include "relay/filing/filer.h"
#include "relay/worker/worker.h"

typedef struct follow_up follow_up;

/* The strings of `options` are borrowed. */
pq_status follow_up_start(worker *self, const filer_options *options, follow_up **made,
                          pq_error *error);
void follow_up_stop(follow_up *job); /* accepts NULL */

/* Keeps a part of a set's list durably, and passes over any other reserved product. PQ_DAMAGED if
 * it fails its checksum. */
pq_status follow_up_take(follow_up *job, const pq_product *product, pq_error *error);

/* A group has been filed. */
void follow_up_note(follow_up *job, const filer_counts *counts);
