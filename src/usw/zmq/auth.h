/* The ZAP handler, which decides who may finish a handshake. A stranger never gets to send. */
#pragma once

#include "net/tcp.h"
#include "usw/zmq/socket.h"

/* Who is at the other end of a connection. The peer has no say in any of it. */
typedef struct peer_identity {
    net_address address;
    char name[256]; /* forward-confirmed; empty if it has none, or none was needed */
    bool has_key;
    uint8_t key[USW_KEY_SIZE];
} peer_identity;

typedef enum admission { PEER_ADMITTED, PEER_REFUSED, PEER_UNDECIDED } admission;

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

bool identity_same_key(const peer_identity *a, const peer_identity *b);
