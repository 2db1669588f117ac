/* Messages on ZeroMQ sockets. No call waits. */
#pragma once

#include "base/poll_set.h"
#include "usw/session/session.h"

#include <zmq.h>

enum { USW_KEY_SIZE = 32 };

/* Time for a BYE that came before a connection closed to be read; and for ours to leave. */
#define USW_LAST_WORDS (50 * MILLISECOND)

/* CURVE keys. PQ_INVALID: this libzmq was built without CURVE. */
pq_status usw_curve_check(pq_error *error);
pq_status usw_key_make(uint8_t secret[USW_KEY_SIZE], pq_error *error);
pq_status usw_key_public(const uint8_t secret[USW_KEY_SIZE], uint8_t public[USW_KEY_SIZE],
                         pq_error *error);

/* Once a context is closed, every send buffer sent through it has been returned. */
pq_status usw_context_open(void **context, pq_error *error);
void usw_context_close(void *context); /* accepts NULL */

typedef struct usw_socket {
    void *zmq;
    int fd;
    bool unread;                       /* there may be input, whatever the descriptor says */
    int refused_option, refused_errno; /* the first that could not be set */
} usw_socket;

pq_status usw_socket_open(usw_socket *socket, void *context, int type, pq_error *error);
void usw_socket_poll_on(usw_socket *socket, poll_set *polled);

/* A socket that lacks an option may be unencrypted or unbounded, so it must not be used: ask
 * usw_socket_check() whether all were set, before binding or connecting. */
void usw_socket_set(usw_socket *socket, int option, int value);
void usw_socket_set_bytes(usw_socket *socket, int option, const void *value, size_t size);
pq_status usw_socket_check(const usw_socket *socket, pq_error *error);

/* What is unsent gets `linger` to leave. Accepts a socket that is not open. */
void usw_socket_close(usw_socket *socket, int64_t linger);

/* Reads one frame into an initialised message. False: there is none. */
bool usw_socket_read(usw_socket *socket, zmq_msg_t *frame);

/* A socket of the link, with the protocol's limits set, and the monitor that tells of its
 * connections. */
typedef struct usw_link_socket {
    usw_socket socket, monitor;
    bool routed;
} usw_link_socket;

pq_status usw_link_socket_open(usw_link_socket *link, void *context, int type, int events,
                               pq_error *error);
void usw_link_socket_poll_on(usw_link_socket *link, poll_set *polled);
void usw_link_socket_close(usw_link_socket *link, int64_t linger);

/* The next ZMQ_EVENT_ and its value, or 0. */
int usw_link_socket_event(usw_link_socket *link, int *value);

/* A ROUTER's name for a connection. */
typedef struct usw_route {
    uint8_t size, bytes[UINT8_MAX];
} usw_route;

/* Takes over `body`, which may be NULL. `route` is NULL on a DEALER. Returns the bytes queued; 0 if
 * the peer is gone or has long stopped reading. */
size_t usw_link_socket_send(usw_link_socket *link, const usw_route *route,
                            const usw_message *message, usw_send_buffer *body);

typedef struct usw_received {
    usw_route route;
    zmq_msg_t head;
    usw_message message; /* points into `head` */
    usw_frame body;
    size_t size;
} usw_received;

/* PQ_END: nothing has come. Otherwise, close *received after use. PQ_INVALID: it is malformed. */
pq_status usw_link_socket_receive(usw_link_socket *link, usw_received *received, pq_error *error);
void usw_received_close(usw_received *received);

/* Hands a message and its body to a session. */
void usw_received_deliver(usw_received *received, usw_session *session, int64_t now);
