/* The ZAP handler, which decides who may finish a handshake. A stranger never gets to send. */
#pragma once

#include "net/identity.h"
#include "usw/zmq/socket.h"

_Static_assert((int)PEER_KEY_SIZE == USW_KEY_SIZE, "a peer's key is a CURVE key");

/* May set who->name. After PEER_UNDECIDED it is asked again at each step. */
typedef admission usw_judge(void *context, peer_identity *who, int64_t now);

typedef struct usw_auth usw_auth;

pq_status usw_auth_open(void *zmq_context, usw_judge *judge, void *context, usw_auth **made,
                        pq_error *error);
void usw_auth_close(usw_auth *auth); /* accepts NULL */

void usw_auth_step(usw_auth *auth, int64_t now);
void usw_auth_poll_on(usw_auth *auth, poll_set *polled);

/* Who sent a message. False if its auth never saw its connection. */
bool usw_auth_identify(const usw_received *received, peer_identity *who);
