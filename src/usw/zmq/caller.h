/* The end that connects: one session, on sockets of its own. After any ending, make another. */
#pragma once

#include "net/tcp.h"
#include "usw/zmq/socket.h"

typedef struct usw_target {
    net_address address;
    uint16_t port;
    bool curve;
    uint8_t server_key[USW_KEY_SIZE], secret[USW_KEY_SIZE];
} usw_target;

typedef struct usw_caller usw_caller;

/* Connects and says `hello`, whose session, version and capabilities it sets. */
pq_status usw_caller_open(const usw_target *target, usw_message *hello, int64_t now,
                          usw_caller **made, pq_error *error);

/* Says goodbye, and frees the caller and its session. Accepts NULL. */
void usw_caller_close(usw_caller *caller);

/* A loop steps, looks at the outcome, and waits. */
void usw_caller_step(usw_caller *caller, int64_t now);
void usw_caller_poll_on(usw_caller *caller, poll_set *polled);

/* Whether it has connected, and the other end has not shaken hands as ZeroMQ does. */
bool usw_caller_is_unanswered(const usw_caller *caller);

/* NULL until it has come. Steps then do nothing until the session is attached. */
const usw_message *usw_caller_welcome(const usw_caller *caller);
void usw_caller_attach(usw_caller *caller, usw_session *session);

/* The session's, once that is attached. */
usw_ending *usw_caller_ending(usw_caller *caller);

/* The peer's BYE, or NULL. */
const usw_message *usw_caller_farewell(const usw_caller *caller);
