/* The serving worker's guests: what each session is granted, and what it carries. */
#pragma once

#include "relay/link/link_counters.h"
#include "relay/link/queue_sink.h"
#include "relay/link/queue_source.h"
#include "relay/link/subscription.h"
#include "relay/worker/worker.h"
#include "usw/session/pacer.h"
#include "usw/session/probe_data.h"
#include "usw/zmq/server.h"

typedef struct guest {
    struct guest *next;
    usw_visit *visit;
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
    outlet *outlet;
    grant accepted;
    inlet inlet;
    usw_filler filler;

    link_report report; /* no row for a probe, a ping or notices */
    int64_t started, cpu_started;
} guest;

/* The serving worker's state. */
typedef struct house {
    worker *self;
    usw_server *server;
    guest *guests;
    usw_budget budget;
    usw_pacer *rates; /* by line of the config */
} house;

static inline bool guest_is_sent_to(const guest *one)
{
    return one->purpose == USW_SUBSCRIBE || one->purpose == USW_PROBE_DOWN;
}

/* Welcomes the visit as a new guest, or sets *refusal. */
void guest_greet(house *home, usw_visit *visit, const usw_message *hello, usw_ending *refusal,
                 int64_t now);

/* After a reload: ends the session unless its terms are as they were. */
void guest_review(house *home, guest *one);

/* Its session has ended: gives up its cursor and its row. */
void guest_leave(guest *one);
void guest_free(guest *one);
