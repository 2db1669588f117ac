/* What one turn of a loop waits for. Each part adds its descriptors and its deadline. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum { POLL_SET_MAX = 1024 };

typedef struct poll_set {
    int64_t due; /* by clock_steady() */
    nfds_t count;
    struct pollfd fds[POLL_SET_MAX];
    bool *flags[POLL_SET_MAX];
} poll_set;

void poll_set_start(poll_set *polled, int64_t due);
void poll_set_until(poll_set *polled, int64_t time);

/* The wait sets *readable (may be NULL) if `fd` is, and does not sleep if it is set already. */
void poll_set_add(poll_set *polled, int fd, bool *readable);

/* The same, for any of poll()'s events. */
void poll_set_add_events(poll_set *polled, int fd, short events, bool *ready);

/* A signal handler ends the wait too. */
void poll_set_wait(poll_set *polled);
