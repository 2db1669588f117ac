/* One look at a running relay: its queue, the counters and its holds. `status`, the page, the
 * metrics and /healthz all start from this. */
#pragma once

#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "relay/config/config.h"
#include "relay/worker/counters.h"

typedef struct hold_view {
    pq_cursor_state cursor;
    const counter_entry *reader; /* the link or worker that moves it; NULL if there is none yet */
    const char *worker;          /* the label of its SEND, STORE or RULES line; or NULL */
    bool orphan;                 /* no line of the config asks for it */
    bool connected, advancing;
    bool gives_way;     /* once the queue is full, hold-max will have it lose, not block */
    double share;       /* of the queue's bytes or slots, whichever is more */
    int64_t age;        /* of the oldest product held */
    int64_t away;       /* since its reader left; 0 if it is connected */
    int64_t until_full; /* -1 if it is not growing */
} hold_view;

/* An unheld reader whose next products have been evicted. It meets the gap when it reads on. */
typedef struct overrun {
    char name[ROW_NAME_SIZE]; /* of a subscriber, or the label of a line */
    uint64_t products;        /* at most */
    bool is_ldm;              /* a subscriber that no hold can be kept for */
} overrun;

typedef struct snapshot {
    const config *config;
    const counters *counters;
    int64_t now;
    counter_entry *entries;
    size_t entry_count;
    bool queue_replaced; /* the workers have a file that is no longer under the queue's name */

    /* What follows is incomplete unless queue_error.status is PQ_OK. */
    pq_error queue_error;
    pq_stats stats;
    double bytes_per_second, products_per_second; /* inserted, over the last few seconds */
    double flow;      /* bytes a second: what comes in, or a link or worker that has more */
    uint64_t backlog; /* the most products that a link or worker has yet to handle */
    hold_view *holds;
    size_t hold_count;
    hold_view *filers; /* the STORE and RULES lines that hold nothing */
    size_t filer_count;
    pq_gap_entry gaps[PQ_GAP_LOG]; /* each loss once */
    size_t gap_count;
    overrun *overruns;
    size_t overrun_count;
} snapshot;

/* Borrows `settings` and `table`. If *queue is NULL it is opened, so that a stuck lock fails a call
 * where other handles would wait; the caller closes it in the end. */
snapshot *snapshot_take(const config *settings, const counters *table, pq **queue);
void snapshot_free(snapshot *look);

/* A worker's row by the label of its line, and the link that it runs; or NULL. */
const counter_entry *snapshot_worker(const snapshot *look, const char *label);
const counter_entry *snapshot_link_of(const snapshot *look, const counter_entry *worker);

/* Whether the link is a peer that came by itself, and has been gone too long to be shown. */
bool snapshot_forgets(const snapshot *look, const counter_entry *link);

/* The label of a link's worker. */
const char *snapshot_owner(const snapshot *look, const counter_entry *link);

/* What a link speaks; pqrelay's own protocol for NULL, or a worker. */
link_protocol snapshot_protocol(const snapshot *look, const counter_entry *link);
