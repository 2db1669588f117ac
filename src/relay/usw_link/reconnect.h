/* What REQUEST and SEND share: a link that is called again whenever it ends, for ever. */
#pragma once

#include "relay/client/dial.h"
#include "relay/link/link_counters.h"
#include "relay/link/queue_events.h"
#include "relay/link/receipts/receipt_pump.h"
#include "relay/worker/worker.h"

typedef struct reconnecting_link {
    /* Called ten times a second while there is no session. Set it, or NULL, before running. */
    void (*while_down)(struct reconnecting_link *link);
    worker *self;
    pq_cursor *cursor; /* its line's */
    link_dial dial;
    queue_events events;
    char peer_name[PQ_ORIGIN_MAX + 1]; /* by its own word, in the last WELCOME */
    bool reloaded;                     /* self->config has changed; the owner clears it */
    /* The rest belongs to the functions below. */
    client_target peer;
    char name[PQ_ORIGIN_MAX + 1];
    usw_token instance;
    link_counters report;
    receipt_pump *pump;
    receipt_channel *receipts;
} reconnecting_link;

/* Calls, runs one session, and hangs up. PQ_OK: call again at once. */
typedef pq_status reconnect_session(reconnecting_link *link, pq_error *error);

/* Runs until the worker is stopped, or its own queue fails. */
pq_status reconnect_run(reconnecting_link *link, worker *self, row_kind kind,
                        reconnect_session *run, pq_error *error);

usw_message reconnect_hello(reconnecting_link *link, usw_purpose purpose);

pq_status reconnect_call(reconnecting_link *link, usw_message *hello, pq_error *error);

/* A held session exchanges receipts within `scope`, until reconnect_session returns. */
void reconnect_attach(reconnecting_link *link, usw_session *session, bool held, link_scope scope);

/* dial_step(), with the queue's events gathered before, and the counters written after. */
pq_status reconnect_step(reconnecting_link *link, pq_error *error);

/* dial_wait(), for receipts as well. */
pq_status reconnect_wait(reconnecting_link *link, poll_set *polled, pq_error *error);
