/* Calling a relay by name, one session after another. The calls block, but heed peer->stopped.
 * Their errors are those of client.h, less the relay's name. */
#pragma once

#include "net/dns.h"
#include "relay/client/client.h"
#include "usw/zmq/caller.h"

typedef struct link_dial {
    const client_target *peer;
    int wake_fd; /* readable when peer->stopped should be asked; -1: ask ten times a second */
    /* While there is a call. */
    usw_caller *caller;
    const usw_message *welcome;
    usw_session *session;
    usw_cause cause;   /* why the last one ended */
    int64_t connected; /* when its session began, or 0 */
    int64_t pause_max; /* between calls; 0: 3 s */
    /* The rest belongs to the functions below. */
    char host_name[PQ_ORIGIN_MAX + 1];
    int64_t pause;
} link_dial;

link_dial dial_start(const client_target *peer, int wake_fd);

/* A HELLO with what the peer's settings, and the last session's fate, say. */
usw_message dial_hello(link_dial *dial, usw_purpose purpose);

pq_status dial_resolve(link_dial *dial, int64_t patience, dns_answer *answer, pq_error *error);

/* Returns once there is a WELCOME. Then attach a session made from the two. */
pq_status dial_call(link_dial *dial, usw_message *hello, pq_error *error);
void dial_attach(link_dial *dial, usw_session *session);

/* Runs the session for a moment. Any result but PQ_OK is its end. */
pq_status dial_step(link_dial *dial, pq_error *error);

/* Waits for the session's next event, or for what `also` (may be NULL) has. */
pq_status dial_wait(link_dial *dial, poll_set *also, pq_error *error);

/* Ends the call, if there is one, and frees its session. */
void dial_hang_up(link_dial *dial);

/* Waits before the next call: the longer, the more have failed in a row. */
pq_status dial_back_off(link_dial *dial, pq_error *error);

/* Hangs up, and puts the relay's name in front of an error. Returns `status`. */
pq_status dial_finish(link_dial *dial, pq_status status, pq_error *error);
