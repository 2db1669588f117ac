#include "pq/lock/futex.h"

#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LISTENING = 1 };

pq_status futex_sleep(_Atomic uint32_t *word, uint32_t expected, int64_t timeout)
{
    struct timespec span = {timeout / SECOND, timeout % SECOND * 1000};
    if (syscall(SYS_futex, word, FUTEX_WAIT, expected, &span, NULL, 0) == 0)
        return PQ_OK;
    return errno == ETIMEDOUT ? PQ_END : errno == EINTR ? PQ_INTERRUPTED : PQ_OK;
}

void futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, 1, NULL, NULL, 0);
}

uint32_t event_subscribe(const pq *queue, pq_event_kind kind)
{
    return atomic_fetch_or(event_word(queue, kind), LISTENING) | LISTENING;
}

pq_status event_wait(const pq *queue, pq_event_kind kind, uint32_t heard, int64_t timeout)
{
    return futex_sleep(event_word(queue, kind), heard, timeout);
}

void event_signal(const pq *queue, pq_event_kind kind)
{
    _Atomic uint32_t *word = event_word(queue, kind);
    /* Adding 1 clears LISTENING. The kernel adds and wakes in one step, which no kill can split. */
    if (atomic_load(word) & LISTENING)
        syscall(SYS_futex, word, FUTEX_WAKE_OP, INT_MAX, NULL, word,
                FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0));
}
