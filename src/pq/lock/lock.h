/* The queue's one lock: a futex word that names its holder. It is never taken from the living. A
 * waiter takes it from the dead, and rebuilds the indexes if they died in mid-change. */
#pragma once

#include "base/error.h"
#include "pq/file/internal.h"

/* On PQ_OK the lock is held, the indexes are believed sound, and Ctrl-Z is put off. */
pq_status queue_lock(pq *queue, pq_error *error);

/* False if the indexes were found broken meanwhile: what they gave is void, so lock and retry. */
bool queue_unlock(pq *queue);

/* Keeps Ctrl-Z from stopping this thread while others wait for it. */
void stops_defer(sigset_t *before);
void stops_allow(const sigset_t *before);

/* Times a wait. Start with zeros. */
typedef struct wait_timer {
    int64_t next_notice;
} wait_timer;

/* Call in each round of a wait, without the lock. Every few seconds it passes `reason` to the
 * handle's pq_notice. False: the caller has asked to give up. */
bool wait_goes_on(const pq *queue, wait_timer *waiting, const char *reason);

/* Why a wait for `pid` lasts, and the remedy. */
void blame_holder(const pq *queue, int pid, pq_error *reason);
