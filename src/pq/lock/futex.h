/* Sleeping on a word of the mapped file, and the events built on that. None needs the lock. */
#pragma once

#include "pq/events.h"
#include "pq/file/internal.h"

/* Returns at once unless *word is `expected`. PQ_END: timed out. Also PQ_OK or PQ_INTERRUPTED. */
pq_status futex_sleep(_Atomic uint32_t *word, uint32_t expected, int64_t timeout);
void futex_wake(_Atomic uint32_t *word);

static inline _Atomic uint32_t *event_word(const pq *queue, pq_event_kind kind)
{
    return kind == PQ_EVENT_RECEIPTS ? &queue->shared->receipts_word
                                     : &queue->shared->event_words[kind];
}

/* Asks to be woken. Look at the queue afterwards, then sleep on the event with the result. */
uint32_t event_subscribe(const pq *queue, pq_event_kind kind);
pq_status event_wait(const pq *queue, pq_event_kind kind, uint32_t heard, int64_t timeout);

/* Makes no system call unless somebody listens. */
void event_signal(const pq *queue, pq_event_kind kind);
