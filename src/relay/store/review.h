/* Looks after what a STORE has kept aside. It files rejected and waiting files once they can have
 * their paths, forgets copies that a person has taken away, and keeps the worker's gauges. */
#pragma once

#include "relay/filing/filer.h"
#include "relay/worker/worker.h"

typedef struct review review;

/* `options` are the STORE's, and their strings are borrowed. */
review *review_new(worker *self, const filer_options *options);
void review_free(review *job);

/* Call it after each group. */
void review_note(review *job, const filer_counts *counts);

/* Does a bounded share of the work, if it is due. Gives the milliseconds until more is; or -1. */
int review_step(review *job);

/* Whether the archive has this file in place, or a later version. */
bool review_is_filed(const review *job, const pq_info *file);
