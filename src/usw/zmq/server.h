/* The end that listens: any number of ports and sessions in one loop. It leaves to its host who is
 * admitted, and what each session carries. */
#pragma once

#include "usw/zmq/auth.h"
#include "usw/zmq/listener.h"

enum { USW_PORTS_MAX = 32, USW_SESSIONS_MAX = 768, USW_SESSIONS_A_HOST = 256 };

/* One peer's session. */
typedef struct usw_visit {
    usw_identity who;
    usw_session *session; /* NULL until it is welcomed */
    void *guest;          /* the host's own */
    /* The rest belongs to the functions below. */
    usw_token token;
    int64_t ended;
    unsigned streams;
    usw_connection *connections[USW_STREAMS_MAX];
    struct usw_visit *next;
} usw_visit;

typedef struct usw_host {
    usw_judge *judge;
    /* Calls usw_visit_welcome(), or sets *refusal. */
    void (*greet)(void *context, usw_visit *visit, const usw_message *hello, usw_ending *refusal,
                  int64_t now);
    /* A peer was refused, or sent something malformed in place of a HELLO. */
    void (*refused)(void *context, const usw_identity *who, const char *name, const char *reason);
    /* A session has ended. The host may add to its BYE. */
    void (*ended)(void *context, usw_visit *visit, usw_message *bye);
    /* Its loans are back and it has been freed: its source or sink may go too. */
    void (*gone)(void *context, void *guest);
    void *context;
} usw_host;

typedef struct usw_server usw_server;

pq_status usw_server_open(const usw_host *host, usw_server **made, pq_error *error);

/* Ends every session. Accepts NULL. */
void usw_server_close(usw_server *server);

/* As usw_port_open(). */
pq_status usw_server_listen(usw_server *server, const char *host, uint16_t port,
                            const uint8_t *secret, pq_error *error);

void usw_server_step(usw_server *server, int64_t now);
void usw_server_watch(usw_server *server, usw_watch *watch);

/* The connections and sessions that were turned away at a limit, since the last call. */
usw_crowding usw_server_crowding(usw_server *server);

/* A WELCOME to fill in, make the session with, and hand to usw_visit_welcome(). */
usw_message usw_visit_answer(const usw_visit *visit, const usw_message *hello);
void usw_visit_welcome(usw_visit *visit, const usw_message *welcome, usw_session *session);

/* After usw_end() on its session: has the host hear of that now, rather than at the next step. */
void usw_server_dismiss(usw_server *server, usw_visit *visit, int64_t now);

/* Whether one of its connections has closed, so that it is about to end. */
bool usw_visit_is_lost(const usw_visit *visit);

/* Gets its loans back at once, at the cost of its connections. */
void usw_visit_cut(usw_visit *visit);
