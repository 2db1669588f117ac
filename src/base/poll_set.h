/* What one turn of a loop waits for. Each part adds its descriptors and its deadline. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum { USW_WATCH_MAX = 256 };

typedef struct usw_watch {
    int64_t due; /* by clock_steady() */
    nfds_t count;
    struct pollfd fds[USW_WATCH_MAX];
    bool *flags[USW_WATCH_MAX];
} usw_watch;

void usw_watch_start(usw_watch *watch, int64_t due);
void usw_watch_until(usw_watch *watch, int64_t time);

/* The wait sets *readable (may be NULL) if `fd` is, and does not sleep if it is set already. */
void usw_watch_fd(usw_watch *watch, int fd, bool *readable);

/* A signal handler ends the wait too. */
void usw_watch_wait(usw_watch *watch);
