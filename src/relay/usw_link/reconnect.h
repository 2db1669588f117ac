/* What REQUEST and SEND share: a link that is called again whenever it ends, for ever. */
#pragma once

#include "relay/client/dial.h"
#include "relay/link/link_counters.h"
#include "relay/link/queue_events.h"
#include "relay/worker/worker.h"

typedef struct standing {
    /* Called ten times a second while there is no session. Set it, or NULL, before running. */
    void (*while_down)(struct standing *link);
    worker *self;
    pq_cursor *cursor; /* its line's */
    link_dial dial;
    queue_news news;
    char peer_name[PQ_ORIGIN_MAX + 1]; /* by its own word, in the last WELCOME */
    bool reloaded;                     /* self->config has changed; the owner clears it */
    /* The rest belongs to the functions below. */
    link_peer peer;
    char name[PQ_ORIGIN_MAX + 1];
    usw_token instance;
    link_report report;
    pq_error last_failure;
} standing;

/* Calls, runs one session, and hangs up. PQ_OK: call again at once. */
typedef pq_status standing_session(standing *link, pq_error *error);

/* Runs until the worker is stopped, or its own queue fails. */
pq_status standing_run(standing *link, worker *self, board_kind kind, standing_session *run,
                       pq_error *error);

usw_message standing_hello(standing *link, usw_purpose purpose);

pq_status standing_call(standing *link, usw_message *hello, pq_error *error);

void standing_attach(standing *link, usw_session *session, bool held);

/* dial_step(), with the queue's news gathered before, and the board written after. */
pq_status standing_step(standing *link, pq_error *error);
