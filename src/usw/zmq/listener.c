#include "usw/zmq/listener.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define HELLO_WITHIN (20 * SECOND)
#define RELEASED_FOR (2 * SECOND)
#define PATROL_EVERY (200 * MILLISECOND)
/* Too little processor time between two patrols for much to have been read. */
#define QUIET (2 * MILLISECOND)
#define UNFINISHED_MAX (4 * (USW_BODY_MAX + USW_HEAD_MAX))

/* A few connections past a limit are kept for long enough to be told so. */
#define SURPLUS_FOR (5 * SECOND)
enum { SURPLUS_MAX = 64, SPARE_DESCRIPTORS = 256 };

enum {
    EVENTS = ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
             ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
             ZMQ_EVENT_HANDSHAKE_FAILED_AUTH,
};

struct usw_listener {
    usw_link_socket link;
    usw_connection **by_fd;
    size_t fds;
    unsigned count, surplus, most; /* the count includes the surplus */
    uint64_t surplus_ever;
    unsigned open, unjudged; /* by the events: not yet closed; with no end to their handshake */
    usw_crowding *crowding;
    int64_t patrolled;
    clock_t cpu;
};

/* With no descriptor left, ZeroMQ would accept nobody, and nobody would be told. */
static unsigned connections_allowed(void)
{
    long descriptors = sysconf(_SC_OPEN_MAX);
    return (unsigned)MIN(USW_CONNECTIONS_MAX,
                         MAX(descriptors - SPARE_DESCRIPTORS, descriptors / 2));
}

static pq_status bind_to(usw_socket *socket, int fd, const uint8_t *secret, pq_error *error)
{
    usw_socket_set(socket, ZMQ_ROUTER_MANDATORY, 1);
    usw_socket_set(socket, ZMQ_USE_FD, fd);
    /* Without a domain, plain connections would not be authenticated. */
    usw_socket_set_bytes(socket, ZMQ_ZAP_DOMAIN, "usw", strlen("usw"));
    if (secret) {
        usw_socket_set_bytes(socket, ZMQ_CURVE_SECRETKEY, secret, USW_KEY_SIZE);
        usw_socket_set(socket, ZMQ_CURVE_SERVER, 1);
    }
    pq_status status = usw_socket_check(socket, error);
    /* The address is a formality: the descriptor decides. */
    if (status == PQ_OK && zmq_bind(socket->zmq, "tcp://127.0.0.1:*"))
        return error_system(error, "ZeroMQ refused the socket");
    return status;
}

pq_status usw_listener_open(void *context, const char *host, uint16_t number, const uint8_t *secret,
                            usw_crowding *crowding, usw_listener **made, pq_error *error)
{
    int fd;
    pq_status status = tcp_listen(host, number, &fd, error);
    if (status != PQ_OK)
        return status;
    usw_listener *listener = must_alloc(1, sizeof *listener);
    listener->crowding = crowding;
    listener->most = connections_allowed();
    status = usw_link_socket_open(&listener->link, context, ZMQ_ROUTER, EVENTS, error);
    if (status == PQ_OK)
        status = bind_to(&listener->link.socket, fd, secret, error);
    if (status != PQ_OK) {
        close(fd);
        usw_listener_close(listener, 0);
        return status;
    }
    *made = listener;
    return PQ_OK;
}

void usw_listener_close(usw_listener *listener, int64_t linger)
{
    usw_link_socket_close(&listener->link, linger);
    for (size_t fd = 0; fd < listener->fds; fd++)
        free(listener->by_fd[fd]);
    free(listener->by_fd);
    free(listener);
}

static usw_connection *find(const usw_listener *listener, int fd)
{
    return fd >= 0 && (size_t)fd < listener->fds ? listener->by_fd[fd] : NULL;
}

static void note_closed(usw_listener *listener, int fd, int64_t now)
{
    usw_connection *connection = find(listener, fd);
    if (!connection)
        return;
    listener->by_fd[fd] = NULL;
    listener->count--;
    listener->surplus -= connection->surplus != 0;
    connection->closed = now;
    if (!connection->claimed)
        free(connection);
}

static usw_limit limit_reached(const usw_listener *listener, const net_address *address)
{
    unsigned same = 0;
    for (size_t fd = 0; fd < listener->fds && listener->count >= USW_CONNECTIONS_A_HOST; fd++) {
        const usw_connection *other = listener->by_fd[fd];
        same += other && !other->surplus && !strcmp(other->address.text, address->text);
    }
    usw_limit limit = {""};
    if (same >= USW_CONNECTIONS_A_HOST)
        snprintf(limit.text, sizeof limit.text,
                 "the limit of %d connections from one address is reached", USW_CONNECTIONS_A_HOST);
    else if (listener->count - listener->surplus >= listener->most)
        snprintf(limit.text, sizeof limit.text,
                 "the limit of %u connections to one port is reached", listener->most);
    return limit;
}

/* Keeps the newest, which have had the least time to say HELLO. */
static void trim_surplus(usw_listener *listener, int64_t now)
{
    for (size_t fd = 0; fd < listener->fds && listener->surplus > SURPLUS_MAX; fd++) {
        const usw_connection *connection = listener->by_fd[fd];
        if (connection && connection->surplus &&
            connection->surplus + SURPLUS_MAX <= listener->surplus_ever) {
            tcp_cut((int)fd);
            note_closed(listener, (int)fd, now);
        }
    }
}

static void note_accepted(usw_listener *listener, int fd, int64_t now)
{
    net_address address;
    note_closed(listener, fd, now);
    if (!tcp_peer(fd, &address))
        return;
    usw_limit passed = limit_reached(listener, &address);
    bool surplus = *passed.text;
    if (surplus)
        *listener->crowding = (usw_crowding){listener->crowding->count + 1, address, passed, false};
    if ((size_t)fd >= listener->fds) {
        size_t fds = 2 * (size_t)fd + 1;
        listener->by_fd = must_resize(listener->by_fd, fds, sizeof(usw_connection *));
        while (listener->fds < fds)
            listener->by_fd[listener->fds++] = NULL;
    }
    listener->by_fd[fd] = must_alloc(1, sizeof(usw_connection));
    *listener->by_fd[fd] = (usw_connection){.listener = listener,
                                            .fd = fd,
                                            .address = address,
                                            .passed = passed,
                                            .surplus = surplus ? ++listener->surplus_ever : 0,
                                            .cut_at = now + (surplus ? SURPLUS_FOR : HELLO_WITHIN)};
    listener->count++;
    listener->surplus += surplus;
}

/* ZeroMQ drops a caller of another protocol with no word of its handshake. Such words name no
 * connection, so it shows only when more are owed than the open ones can account for. */
static void look_for_foreign(usw_listener *listener)
{
    unsigned accounted = listener->open;
    for (size_t fd = 0; fd < listener->fds && listener->unjudged && accounted; fd++)
        accounted -= listener->by_fd[fd] && listener->by_fd[fd]->spent;
    listener->crowding->foreign |= listener->unjudged > accounted;
    listener->unjudged = MIN(listener->unjudged, accounted);
}

static void read_events(usw_listener *listener, int64_t now)
{
    int fd;
    for (int event; (event = usw_link_socket_event(&listener->link, &fd));) {
        if (event == ZMQ_EVENT_ACCEPTED) {
            listener->open++;
            listener->unjudged++;
            note_accepted(listener, fd, now);
        } else if (event == ZMQ_EVENT_DISCONNECTED) {
            listener->open -= listener->open > 0;
            note_closed(listener, fd, now);
            look_for_foreign(listener);
        } else {
            listener->unjudged -= listener->unjudged > 0;
        }
    }
    trim_surplus(listener, now);
}

/* Descriptors are reused at once, so before one is trusted, all news of it must be in. */
static void catch_up(usw_listener *listener, int64_t now)
{
    listener->link.monitor.unread = true;
    read_events(listener, now);
}

/* Whether ZeroMQ has read far more than a message from it, and handed over none. */
static bool is_flooding(usw_connection *connection)
{
    uint64_t read = tcp_bytes_read(connection->fd);
    if (connection->heard)
        connection->read_when_heard = read;
    connection->heard = false;
    return read > connection->read_when_heard + UNFINISHED_MAX;
}

static bool has_input(usw_listener *listener)
{
    int events = 0;
    zmq_getsockopt(listener->link.socket.zmq, ZMQ_EVENTS, &events, &(size_t){sizeof events});
    listener->link.socket.unread = true;
    return events & ZMQ_POLLIN;
}

static void patrol(usw_listener *listener, int64_t now)
{
    clock_t cpu = clock();
    bool quiet = (cpu - listener->cpu) * SECOND / CLOCKS_PER_SEC < QUIET;
    listener->cpu = cpu;
    listener->patrolled = now;
    for (size_t fd = 0; fd < listener->fds; fd++) {
        usw_connection *connection = listener->by_fd[fd];
        if (connection && ((!connection->claimed && now >= connection->cut_at) ||
                           (!quiet && is_flooding(connection) && !has_input(listener))))
            tcp_cut(connection->fd);
    }
}

void usw_listener_step(usw_listener *listener, int64_t now)
{
    read_events(listener, now);
    if (listener->count && now >= listener->patrolled + PATROL_EVERY) {
        catch_up(listener, now);
        patrol(listener, now);
    }
}

void usw_listener_poll_on(usw_listener *listener, poll_set *polled)
{
    usw_link_socket_poll_on(&listener->link, polled);
    if (listener->count)
        poll_set_until(polled, listener->patrolled + PATROL_EVERY);
}

pq_status usw_listener_receive(usw_listener *listener, usw_received *received, pq_error *error)
{
    pq_status status = usw_link_socket_receive(&listener->link, received, error);
    usw_connection *connection =
        status == PQ_END ? NULL : find(listener, zmq_msg_get(&received->head, ZMQ_SRCFD));
    if (connection)
        connection->heard = true;
    return status;
}

usw_connection *usw_listener_claim(usw_listener *listener, const usw_received *received,
                                   int64_t now)
{
    catch_up(listener, now);
    usw_connection *connection = find(listener, zmq_msg_get(&received->head, ZMQ_SRCFD));
    if (!connection || connection->spent)
        return NULL;
    connection->spent = connection->claimed = true;
    connection->route = received->route;
    return connection;
}

bool usw_connection_brought(const usw_connection *connection, const usw_listener *listener,
                            const usw_received *received)
{
    return connection->listener == listener &&
           !memcmp(&connection->route, &received->route, 1 + (size_t)received->route.size);
}

size_t usw_connection_send(usw_connection *connection, const usw_message *message,
                           usw_send_buffer *body)
{
    return usw_link_socket_send(&connection->listener->link, &connection->route, message, body);
}

void usw_connection_cut(usw_connection *connection)
{
    catch_up(connection->listener, clock_steady());
    if (!connection->closed)
        tcp_cut(connection->fd);
}

void usw_connection_release(usw_connection *connection, int64_t now)
{
    connection->claimed = false;
    connection->cut_at = now + RELEASED_FOR;
    if (connection->closed)
        free(connection);
}
