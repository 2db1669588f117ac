#include "base/poll_set.h"

#include "base/bytes.h"
#include "base/clock.h"

#include <assert.h>
#include <time.h>

void poll_set_start(poll_set *polled, int64_t due)
{
    polled->due = due;
    polled->count = 0;
}

void poll_set_until(poll_set *polled, int64_t time)
{
    polled->due = MIN(polled->due, time);
}

void poll_set_add_events(poll_set *polled, int fd, short events, bool *ready)
{
    assert(polled->count < POLL_SET_MAX);
    if (ready && *ready)
        polled->due = 0;
    polled->fds[polled->count] = (struct pollfd){.fd = fd, .events = events};
    polled->flags[polled->count++] = ready;
}

void poll_set_add(poll_set *polled, int fd, bool *readable)
{
    poll_set_add_events(polled, fd, POLLIN, readable);
}

void poll_set_wait(poll_set *polled)
{
    int64_t now = clock_steady(), left = MIN(MAX(polled->due, now) - now, HOUR);
    struct timespec timeout = {left / SECOND, left % SECOND * 1000};
    if (ppoll(polled->fds, polled->count, &timeout, NULL) <= 0)
        return;
    for (nfds_t i = 0; i < polled->count; i++)
        if (polled->fds[i].revents && polled->flags[i])
            *polled->flags[i] = true;
}
