/* What the WATCH worker's own files share. worker.c is its loop; start.c opens what that needs;
 * report.c tells `status` how it is going. */
#pragma once

#include "pq/events.h"
#include "pq/sync.h"
#include "relay/watch/confirm.h"
#include "relay/watch/discover/discover.h"
#include "relay/watch/intake.h"

typedef struct watcher {
    watch_tree tree;
    discovery finding;
    intake *work;
    confirmer *confirming;
    const char *ledger_file;
    bool disk_full; /* the ledger's, which is then in memory */
    int64_t next_trial;
    pq_events *room;
    int sync_fd, ledger_fd;
    uint64_t newest; /* the sequence number of our last product */
    pq_ticket ticket;
    int64_t full_since, next_try; /* while the queue has no room */
    int64_t next_delivery, delivery_pause, next_publishing;
    int64_t next_removal, next_pruning; /* by clock_wall() */
    bool ready, troubled;
    bool rung; /* the receipt store has news */
} watcher;

/* Close it whatever the result. */
pq_status watcher_open(watcher *job, pq_error *error);
void watcher_close(watcher *job);

/* After each turn. */
void watcher_report(watcher *job);
