#include "usw/session/flow/pacer.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "usw/session/message.h"

/* Time that went unused may be made up for this long, since no process wakes exactly on time. */
#define CATCH_UP (40 * MILLISECOND)

enum { QUANTA_A_SECOND = 50, QUANTUM_MIN = 1024 };

static uint64_t rate_of(const usw_allowance *allowance)
{
    return allowance->pacer ? allowance->pacer->rate : 0;
}

size_t usw_allowance_quantum(const usw_allowance *allowance)
{
    uint64_t rate = rate_of(allowance);
    return rate ? MIN(MAX(rate / QUANTA_A_SECOND, QUANTUM_MIN), USW_BODY_MAX) : USW_BODY_MAX;
}

void usw_allowance_spend(usw_allowance *allowance, size_t bytes, int64_t now)
{
    uint64_t rate = rate_of(allowance), quantum = usw_allowance_quantum(allowance);
    if (!rate)
        return;
    usw_pacer *pacer = allowance->pacer;
    allowance->balance -= (int64_t)bytes;
    while (allowance->balance < 0) {
        pacer->booked_until = MAX(pacer->booked_until, now - CATCH_UP);
        pacer->booked_until += (int64_t)(quantum * SECOND / rate);
        allowance->ready = pacer->booked_until;
        allowance->balance += (int64_t)quantum;
    }
}
