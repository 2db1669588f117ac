#include "base/poll_set.h"

#include "base/bytes.h"
#include "base/clock.h"

#include <assert.h>
#include <time.h>

void usw_watch_start(usw_watch *watch, int64_t due)
{
    watch->due = due;
    watch->count = 0;
}

void usw_watch_until(usw_watch *watch, int64_t time)
{
    watch->due = MIN(watch->due, time);
}

void usw_watch_fd(usw_watch *watch, int fd, bool *readable)
{
    assert(watch->count < USW_WATCH_MAX);
    if (readable && *readable)
        watch->due = 0;
    watch->fds[watch->count] = (struct pollfd){.fd = fd, .events = POLLIN};
    watch->flags[watch->count++] = readable;
}

void usw_watch_wait(usw_watch *watch)
{
    int64_t now = clock_steady(), left = MIN(MAX(watch->due, now) - now, HOUR);
    struct timespec timeout = {left / SECOND, left % SECOND * 1000};
    if (ppoll(watch->fds, watch->count, &timeout, NULL) <= 0)
        return;
    for (nfds_t i = 0; i < watch->count; i++)
        if (watch->fds[i].revents && watch->flags[i])
            *watch->flags[i] = true;
}
