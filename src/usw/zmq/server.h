/* The end that listens: any number of ports and sessions in one loop. It leaves to its owner who is
 * admitted, and what each session carries. */
#pragma once

#include "usw/zmq/auth.h"
#include "usw/zmq/listener.h"

enum { USW_LISTENERS_MAX = 32, USW_SESSIONS_MAX = 1024, USW_SESSIONS_A_HOST = 256 };

/* One peer's session. */
typedef struct usw_call {
    peer_identity who;
    usw_session *session; /* NULL until it is welcomed */
    void *owner;          /* the owner's own */
    int64_t served;       /* the time of the last step in which its session did anything */
    /* The rest belongs to the functions below. */
    usw_token token;
    int64_t ended;
    unsigned streams;
    usw_connection *connections[USW_STREAMS_MAX];
    struct usw_call *next;
} usw_call;

typedef struct usw_server_hooks {
    usw_judge *judge;
    /* Calls usw_call_welcome(), or sets *refusal. */
    void (*greet)(void *context, usw_call *call, const usw_message *hello, usw_ending *refusal,
                  int64_t now);
    /* A peer was refused, or sent something malformed in place of a HELLO. */
    void (*refused)(void *context, const peer_identity *who, const char *name, const char *reason);
    /* A session has ended. The owner may add to its BYE. */
    void (*ended)(void *context, usw_call *call, usw_message *bye);
    /* Its send buffers are back and it has been freed: its source or sink may go too. */
    void (*gone)(void *context, void *owner);
    void *context;
} usw_server_hooks;

typedef struct usw_server usw_server;

pq_status usw_server_open(const usw_server_hooks *hooks, usw_server **made, pq_error *error);

/* Ends every session. Accepts NULL. */
void usw_server_close(usw_server *server);

/* As usw_listener_open(). */
pq_status usw_server_listen(usw_server *server, const char *host, uint16_t port,
                            const uint8_t *secret, pq_error *error);

void usw_server_step(usw_server *server, int64_t now);
void usw_server_poll_on(usw_server *server, poll_set *polled);

/* The connections and sessions that were turned away at a limit, since the last call. */
usw_crowding usw_server_crowding(usw_server *server);

/* A WELCOME to fill in, make the session with, and hand to usw_call_welcome(). */
usw_message usw_call_answer(const usw_call *call, const usw_message *hello);
void usw_call_welcome(usw_call *call, const usw_message *welcome, usw_session *session);

/* After usw_end() on its session: has the owner hear of that now, rather than at the next step. */
void usw_server_dismiss(usw_server *server, usw_call *call, int64_t now);

/* Whether one of its connections has closed, so that it is about to end. */
bool usw_call_is_lost(const usw_call *call);

/* Gets its send buffers back at once, at the cost of its connections. */
void usw_call_cut(usw_call *call);
