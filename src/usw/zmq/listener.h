/* One listening socket and its connections. ZeroMQ bounds neither their number, nor how long they
 * stay unused, nor the frames in a message, so a listener tracks them, and cuts those that go too
 * far.
 */
#pragma once

#include "net/tcp.h"
#include "usw/zmq/socket.h"

enum { USW_CONNECTIONS_MAX = 4096, USW_CONNECTIONS_A_HOST = 1024 };

typedef struct usw_listener usw_listener;

/* A limit, in words. */
typedef struct usw_limit {
    char text[64];
} usw_limit;

/* Peers that came past a limit, and the last of them. */
typedef struct usw_crowding {
    unsigned count;
    net_address address;
    usw_limit limit;
    bool foreign; /* apart from those, a caller spoke another protocol than ZeroMQ's */
} usw_crowding;

typedef struct usw_connection {
    usw_listener *listener;
    int fd;
    int64_t closed; /* when; 0 while it is open */
    usw_route route;
    usw_limit passed; /* unless this is empty, the connection is only for refusing */
    /* The rest belongs to the functions below. */
    net_address address;
    bool spent, claimed, heard;
    uint64_t surplus; /* its number among those that passed a limit, from 1; or 0 */
    int64_t cut_at;
    uint64_t read_when_heard;
} usw_connection;

/* With a `secret` (else NULL), it takes only CURVE. It borrows `crowding`, and adds to it. */
pq_status usw_listener_open(void *context, const char *host, uint16_t number, const uint8_t *secret,
                            usw_crowding *crowding, usw_listener **made, pq_error *error);
void usw_listener_close(usw_listener *listener, int64_t linger);

void usw_listener_step(usw_listener *listener, int64_t now);
void usw_listener_poll_on(usw_listener *listener, poll_set *polled);

/* As usw_link_socket_receive(). */
pq_status usw_listener_receive(usw_listener *listener, usw_received *received, pq_error *error);

/* The connection that a message came on, which lasts until it is released. Each is given out once:
 * NULL if it has been before, or is closed. */
usw_connection *usw_listener_claim(usw_listener *listener, const usw_received *received,
                                   int64_t now);

bool usw_connection_brought(const usw_connection *connection, const usw_listener *listener,
                            const usw_received *received);

/* As usw_link_socket_send(). */
size_t usw_connection_send(usw_connection *connection, const usw_message *message,
                           usw_send_buffer *body);

/* Drops what is unsent, so that its send buffers come back. */
void usw_connection_cut(usw_connection *connection);

/* It is cut a little later, unless the peer has closed it by then. */
void usw_connection_release(usw_connection *connection, int64_t now);
