/* The files that a watcher has yet to take, each waiting in one line. A line has a fixed delay, so
 * its first file is the first due.
 *
 * Those that seem finished also have an age, so that none overtakes an older one in or below its
 * folder: a file that says "done" must come last. */
#pragma once

#include "base/clock.h"
#include "product/file_state.h"
#include "relay/watch/age_index.h"

#include <sys/queue.h>

typedef enum pending_line {
    PENDING_CLOSED,   /* an event says that it is complete */
    PENDING_NEW,      /* in a folder that has just appeared */
    PENDING_FOUND,    /* by a scan */
    PENDING_SETTLING, /* taken if it has not changed by the time it is due */
    PENDING_QUIETING, /* for quiet=, or for its coarse timestamp to pass */
    PENDING_BEHIND,   /* ready, but older files go first */
    /* From here on they do not count as finished. */
    PENDING_WRITING, /* somebody has it open for writing */
    PENDING_MARKER,  /* the rest of its set goes first */
    PENDING_FAULTY,  /* it stays until a person acts: unreadable, say, or too big */
    PENDING_UNFIT,   /* no regular file */
    PENDING_LINES
} pending_line;

typedef struct pending_file {
    const char *path; /* first: a pointer to it is a key */
    age_node age;
    TAILQ_ENTRY(pending_file) link;
    pending_line line;
    pending_line finder; /* PENDING_NEW or PENDING_FOUND, until there is an event for it */
    bool closed;         /* it need not settle */
    bool written;        /* an event says that it is new, or was written to */
    bool looked_at;      /* since the last event */
    bool taken;          /* it is in the batch that is going in */
    int64_t due, since;  /* by clock_steady() */
    file_state seen;     /* at the last look... */
    int64_t unchanged;   /* ...and since when it has been so; 0 before the first */
    int reported;        /* the errno of the fault that was last logged; 0 if none... */
    char *fault;         /* ...and its text, which it owns */
    struct marker_progress *marker; /* of a marker; it owns this too */
} pending_file;

typedef struct pending {
    void *by_path;
    TAILQ_HEAD(, pending_file) lines[PENDING_LINES];
    size_t counts[PENDING_LINES];
    size_t finished[PENDING_LINES]; /* by finder */
    int64_t delays[PENDING_LINES];
    age_node *by_age;   /* the finished files that are not taken */
    age_node *unread;   /* folders whose scans may yet find older files */
    int64_t lost_since; /* events from this time on were lost, and no scan has made up for it */
    age_node newest;
} pending;

/* Timestamps are as coarse as the kernel's tick. Once a file has been quiet for longer, any further
 * change shows in its state. This also lets a close and the chmod after it count as one. */
#define PENDING_QUIET (12 * MILLISECOND)

void pending_init(pending *files, int64_t settle, int64_t quiet);
void pending_clear(pending *files);

pending_file *pending_find(const pending *files, const char *path);

/* An age for this moment, later than any given before. */
age_node pending_now(pending *files, const char *path);

/* Puts a file, waiting already or not, at the end of a line. A new one is of this moment. */
pending_file *pending_add(pending *files, const char *path, pending_line line);

/* Adds a file that was written at `time`, unless it waits already. */
void pending_add_found(pending *files, const char *path, pending_line line, int64_t time);

/* As pending_add(), for an event that says that the file has changed just now. */
void pending_add_written(pending *files, const char *path, pending_line line);

/* The file has changed, at `time`. */
void pending_renew(pending *files, pending_file *file, int64_t time);

void pending_move(pending *files, pending_file *file, pending_line line);
void pending_set_taken(pending *files, pending_file *file, bool taken);
void pending_drop(pending *files, pending_file *file);

/* The file that must go before this one, or this one if none must; NULL while a scan has yet to
 * tell. */
pending_file *pending_first_around(const pending *files, pending_file *file);

/* When the first file is due, by clock_steady(); INT64_MAX if none waits. */
int64_t pending_next_due(const pending *files);

size_t pending_backlog(const pending *files);
