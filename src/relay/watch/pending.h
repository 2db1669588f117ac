/* The files that a watcher has yet to take, each waiting in one line. A line has a fixed delay, so
 * its first file is the first due. */
#pragma once

#include "base/clock.h"
#include "relay/watch/stamp.h"

#include <stddef.h>
#include <sys/queue.h>

typedef enum pending_line {
    PENDING_CLOSED,   /* an event says that it is complete */
    PENDING_NEW,      /* in a folder that has just appeared */
    PENDING_FOUND,    /* by a scan */
    PENDING_SETTLING, /* taken if it has not changed by the time it is due */
    PENDING_WRITING,  /* somebody has it open for writing */
    PENDING_FAULTY,   /* unreadable or too big */
    PENDING_UNFIT,    /* no regular file */
    PENDING_LINES
} pending_line;

typedef struct pending_file {
    const char *path; /* first: a pointer to it is a key */
    TAILQ_ENTRY(pending_file) link;
    pending_line line;
    int64_t due;
    stamp seen;        /* at the last look... */
    int64_t unchanged; /* ...and since when it has been so; 0 before the first */
    int reported;      /* the fault that was last logged; 0 if none */
} pending_file;

typedef struct pending {
    void *by_path;
    TAILQ_HEAD(, pending_file) lines[PENDING_LINES];
    size_t counts[PENDING_LINES];
    int64_t delays[PENDING_LINES];
} pending;

/* Timestamps are as coarse as the kernel's tick. Once a file has been quiet for longer, any further
 * change shows in its stamp. This also lets a close and the chmod after it count as one. */
#define PENDING_QUIET (12 * MILLISECOND)

void pending_init(pending *files, int64_t settle);
void pending_clear(pending *files);

pending_file *pending_find(const pending *files, const char *path);

/* Puts a file, waiting already or not, at the end of a line. */
pending_file *pending_add(pending *files, const char *path, pending_line line);
void pending_move(pending *files, pending_file *file, pending_line line);
void pending_drop(pending *files, pending_file *file);

/* When the first file is due, by clock_steady(); INT64_MAX if none waits. */
int64_t pending_next_due(const pending *files);

size_t pending_backlog(const pending *files);
