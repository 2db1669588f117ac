/* One HELLO being answered. Each greet_*() fills in the peer and the WELCOME, and makes the
 * session; or sets `error`, with PQ_INVALID for a refusal. */
#pragma once

#include "relay/usw_link/peer.h"

typedef struct greeting {
    serve_state *state;
    served_peer *one;
    const usw_message *hello;
    usw_message welcome;
    int64_t now;
    pq_error error;
} greeting;

pq_status greet_subscriber(greeting *self, usw_session **session);
pq_status greet_sender(greeting *self, usw_session **session);

/* A link's new session replaces its old one, but never another link's that is alive. */
pq_status greeting_displace(greeting *self);

usw_session *greeting_new_sender(greeting *self, usw_source *source);
usw_session *greeting_new_receiver(greeting *self, usw_sink *sink);
void greeting_exchange_receipts(greeting *self, link_scope scope, usw_session *session);

subscriber peer_as_subscriber(const serve_state *state, const served_peer *one);
