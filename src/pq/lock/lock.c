#include "pq/lock/lock.h"

#include "base/clock.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/repair/rebuild.h"

#include <pthread.h>

#define CONTENDED (UINT32_C(1) << 31)
#define NOTICE_AFTER (2 * SECOND)
#define NOTICE_EVERY (5 * SECOND)
#define SPINS 10000
#define LIVENESS_EVERY (20 * MILLISECOND)

void stops_defer(sigset_t *before)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &stops, before);
}

void stops_allow(const sigset_t *before)
{
    if (!sigismember(before, SIGTSTP))
        pthread_sigmask(SIG_SETMASK, before, NULL);
}

bool wait_goes_on(const pq *queue, wait_timer *waiting, const char *reason)
{
    int64_t now = clock_steady();
    if (!waiting->next_notice)
        waiting->next_notice = now + NOTICE_AFTER;
    if (now < waiting->next_notice)
        return true;
    waiting->next_notice = now + NOTICE_EVERY;
    return !queue->options.notice || !queue->options.notice(queue->options.context, reason);
}

void blame_holder(const pq *queue, int pid, pq_error *reason)
{
    error_fill(reason, PQ_BUSY,
               "waiting for the lock of the queue %s, held by pid %d: if that process is stopped, "
               "continue it (kill -CONT %d) or end it",
               queue->path, pid, pid);
}

static bool grab(pq *queue, uint32_t expected, uint32_t flags)
{
    stops_defer(&queue->signals_before);
    if (atomic_compare_exchange_strong(&queue->shared->lock, &expected, queue->self | flags))
        return true;
    stops_allow(&queue->signals_before);
    return false;
}

/* Most turns are shorter than a sleep and a wake-up. */
static bool spin(pq *queue)
{
    for (int tries = 0; tries < SPINS; tries++)
        if (!atomic_load_explicit(&queue->shared->lock, memory_order_relaxed))
            return grab(queue, 0, 0);
    return false;
}

static pq_status contend(pq *queue, pq_error *error)
{
    _Atomic uint32_t *lock = &queue->shared->lock;
    wait_timer waiting = {0};
    for (;;) {
        uint32_t word = *lock;
        handle_id holder = word & ~CONTENDED;
        if (!holder || holder == queue->self || !handle_lives(queue, holder)) {
            if (grab(queue, word, CONTENDED))
                return PQ_OK;
            continue;
        }
        if (!atomic_compare_exchange_strong(lock, &word, word | CONTENDED) ||
            futex_sleep(lock, word | CONTENDED, LIVENESS_EVERY) == PQ_OK)
            continue;
        pq_error reason;
        blame_holder(queue, handle_entry(queue, holder)->pid, &reason);
        if (!wait_goes_on(queue, &waiting, reason.message))
            return error_set(error, PQ_BUSY, "gave up %s", reason.message);
    }
}

static bool needs_rebuild(const pq *queue)
{
    return queue->shared->health != INDEX_SOUND || queue->shared->orphans ||
           !marks_are_plausible(queue) ||
           queue->index->newest - queue->marks->evicted.tally > queue->limits.slots;
}

pq_status queue_lock(pq *queue, pq_error *error)
{
    pq_status status = spin(queue) ? PQ_OK : contend(queue, error);
    if (status != PQ_OK)
        return status;
    memset(&queue->turn, 0, sizeof queue->turn);
    if (needs_rebuild(queue) && (status = rebuild(queue, REBUILD_RUNNING, error)) != PQ_OK)
        queue_unlock(queue);
    return status;
}

bool queue_unlock(pq *queue)
{
    shared_state *shared = queue->shared;
    in_order();
    if (shared->health == INDEX_CHANGING)
        shared->health = INDEX_SOUND;
    bool sound = shared->health == INDEX_SOUND;
    if (atomic_exchange(&shared->lock, 0) & CONTENDED)
        futex_wake(&shared->lock);
    stops_allow(&queue->signals_before);
    return sound;
}
