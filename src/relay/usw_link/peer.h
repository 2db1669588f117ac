/* The serving worker's peers: what each session is granted, and what it carries. */
#pragma once

#include "relay/link/link_counters.h"
#include "relay/link/queue_sink.h"
#include "relay/link/queue_source.h"
#include "relay/link/receipts/receipt_pump.h"
#include "relay/link/subscription.h"
#include "relay/mirror/source.h"
#include "relay/worker/worker.h"
#include "usw/session/flow/pacer.h"
#include "usw/session/probe_data.h"
#include "usw/zmq/server.h"

typedef struct served_peer {
    struct served_peer *next;
    usw_call *call;
    usw_purpose purpose;
    bool one_off, ended;
    usw_token instance;
    char name[PQ_ORIGIN_MAX + 1];
    char *who, *prefix, *relay, *feeds;
    feed_set feed_set;
    char *terms; /* what the config granted it; a reload that changes them ends the session */

    pq_cursor *cursor;
    char *cursor_name;
    subscription products;
    queue_source *from_queue;
    selector *pushed; /* the feeds that it says it sends */
    grant accepted;
    queue_sink into_queue;
    usw_probe_source probe_data;
    mirror_source *from_files;
    receipt_channel *receipts; /* NULL unless it is held */

    link_counters report; /* no row for a probe, a mirror, a ping or notices */
    int64_t started, cpu_started;
} served_peer;

/* The serving worker's state. */
typedef struct serve_state {
    worker *self;
    usw_server *server;
    served_peer *peers;
    receipt_pump *pump;
    usw_budget budget;
    usw_pacer *rates; /* by line of the config */
} serve_state;

static inline bool peer_is_sent_to(const served_peer *one)
{
    return one->purpose == USW_SUBSCRIBE || one->purpose == USW_PROBE_DOWN ||
           one->purpose == USW_MIRROR;
}

static inline bool peer_is_probe(const served_peer *one)
{
    return one->purpose == USW_PROBE_DOWN || one->purpose == USW_PROBE_UP;
}

/* Welcomes the call as a new peer, or sets *refusal. */
void peer_admit(serve_state *state, usw_call *call, const usw_message *hello, usw_ending *refusal,
                int64_t now);

/* After a reload: ends the session unless its terms are as they were. */
void peer_review(serve_state *state, served_peer *one);

/* Its session has ended: gives up its cursor and its row. */
void peer_leave(served_peer *one);
void peer_free(served_peer *one);
