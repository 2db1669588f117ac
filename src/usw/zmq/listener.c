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

struct usw_port {
    usw_wire wire;
    usw_connection **by_fd;
    size_t fds;
    unsigned count, surplus, most; /* the count includes the surplus */
    uint64_t surplus_ever;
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
    /* Without a domain, plain connections would not pass the gate. */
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

pq_status usw_port_open(void *context, const char *host, uint16_t number, const uint8_t *secret,
                        usw_crowding *crowding, usw_port **made, pq_error *error)
{
    int fd;
    pq_status status = usw_tcp_listen(host, number, &fd, error);
    if (status != PQ_OK)
        return status;
    usw_port *port = must_alloc(1, sizeof *port);
    port->crowding = crowding;
    port->most = connections_allowed();
    status = usw_wire_open(&port->wire, context, ZMQ_ROUTER,
                           ZMQ_EVENT_ACCEPTED | ZMQ_EVENT_DISCONNECTED, error);
    if (status == PQ_OK)
        status = bind_to(&port->wire.socket, fd, secret, error);
    if (status != PQ_OK) {
        close(fd);
        usw_port_close(port, 0);
        return status;
    }
    *made = port;
    return PQ_OK;
}

void usw_port_close(usw_port *port, int64_t linger)
{
    usw_wire_close(&port->wire, linger);
    for (size_t fd = 0; fd < port->fds; fd++)
        free(port->by_fd[fd]);
    free(port->by_fd);
    free(port);
}

static usw_connection *find(const usw_port *port, int fd)
{
    return fd >= 0 && (size_t)fd < port->fds ? port->by_fd[fd] : NULL;
}

static void note_closed(usw_port *port, int fd, int64_t now)
{
    usw_connection *connection = find(port, fd);
    if (!connection)
        return;
    port->by_fd[fd] = NULL;
    port->count--;
    port->surplus -= connection->surplus != 0;
    connection->closed = now;
    if (!connection->claimed)
        free(connection);
}

static usw_limit limit_reached(const usw_port *port, const usw_address *address)
{
    unsigned same = 0;
    for (size_t fd = 0; fd < port->fds && port->count >= USW_CONNECTIONS_A_HOST; fd++) {
        const usw_connection *other = port->by_fd[fd];
        same += other && !other->surplus && !strcmp(other->address.text, address->text);
    }
    usw_limit limit = {""};
    if (same >= USW_CONNECTIONS_A_HOST)
        snprintf(limit.text, sizeof limit.text,
                 "the limit of %d connections from one address is reached", USW_CONNECTIONS_A_HOST);
    else if (port->count - port->surplus >= port->most)
        snprintf(limit.text, sizeof limit.text,
                 "the limit of %u connections to one port is reached", port->most);
    return limit;
}

/* Keeps the newest, which have had the least time to say HELLO. */
static void trim_surplus(usw_port *port, int64_t now)
{
    for (size_t fd = 0; fd < port->fds && port->surplus > SURPLUS_MAX; fd++) {
        const usw_connection *connection = port->by_fd[fd];
        if (connection && connection->surplus &&
            connection->surplus + SURPLUS_MAX <= port->surplus_ever) {
            usw_tcp_cut((int)fd);
            note_closed(port, (int)fd, now);
        }
    }
}

static void note_accepted(usw_port *port, int fd, int64_t now)
{
    usw_address address;
    note_closed(port, fd, now);
    if (!usw_tcp_peer(fd, &address))
        return;
    usw_limit passed = limit_reached(port, &address);
    bool surplus = *passed.text;
    if (surplus)
        *port->crowding = (usw_crowding){port->crowding->count + 1, address, passed};
    if ((size_t)fd >= port->fds) {
        size_t fds = 2 * (size_t)fd + 1;
        port->by_fd = must_resize(port->by_fd, fds, sizeof(usw_connection *));
        while (port->fds < fds)
            port->by_fd[port->fds++] = NULL;
    }
    port->by_fd[fd] = must_alloc(1, sizeof(usw_connection));
    *port->by_fd[fd] = (usw_connection){.port = port,
                                        .fd = fd,
                                        .address = address,
                                        .passed = passed,
                                        .surplus = surplus ? ++port->surplus_ever : 0,
                                        .cut_at = now + (surplus ? SURPLUS_FOR : HELLO_WITHIN)};
    port->count++;
    port->surplus += surplus;
}

static void read_events(usw_port *port, int64_t now)
{
    int fd;
    for (int event; (event = usw_wire_event(&port->wire, &fd));) {
        if (event == ZMQ_EVENT_ACCEPTED)
            note_accepted(port, fd, now);
        else
            note_closed(port, fd, now);
    }
    trim_surplus(port, now);
}

/* Descriptors are reused at once, so before one is trusted, all news of it must be in. */
static void catch_up(usw_port *port, int64_t now)
{
    port->wire.monitor.unread = true;
    read_events(port, now);
}

/* Whether ZeroMQ has read far more than a message from it, and handed over none. */
static bool is_flooding(usw_connection *connection)
{
    uint64_t read = usw_tcp_bytes_read(connection->fd);
    if (connection->heard)
        connection->read_when_heard = read;
    connection->heard = false;
    return read > connection->read_when_heard + UNFINISHED_MAX;
}

static bool has_input(usw_port *port)
{
    int events = 0;
    zmq_getsockopt(port->wire.socket.zmq, ZMQ_EVENTS, &events, &(size_t){sizeof events});
    port->wire.socket.unread = true;
    return events & ZMQ_POLLIN;
}

static void patrol(usw_port *port, int64_t now)
{
    clock_t cpu = clock();
    bool quiet = (cpu - port->cpu) * SECOND / CLOCKS_PER_SEC < QUIET;
    port->cpu = cpu;
    port->patrolled = now;
    for (size_t fd = 0; fd < port->fds; fd++) {
        usw_connection *connection = port->by_fd[fd];
        if (connection && ((!connection->claimed && now >= connection->cut_at) ||
                           (!quiet && is_flooding(connection) && !has_input(port))))
            usw_tcp_cut(connection->fd);
    }
}

void usw_port_step(usw_port *port, int64_t now)
{
    read_events(port, now);
    if (port->count && now >= port->patrolled + PATROL_EVERY) {
        catch_up(port, now);
        patrol(port, now);
    }
}

void usw_port_watch(usw_port *port, usw_watch *watch)
{
    usw_wire_watch(&port->wire, watch);
    if (port->count)
        usw_watch_until(watch, port->patrolled + PATROL_EVERY);
}

pq_status usw_port_receive(usw_port *port, usw_received *received, pq_error *error)
{
    pq_status status = usw_wire_receive(&port->wire, received, error);
    usw_connection *connection =
        status == PQ_END ? NULL : find(port, zmq_msg_get(&received->head, ZMQ_SRCFD));
    if (connection)
        connection->heard = true;
    return status;
}

usw_connection *usw_port_claim(usw_port *port, const usw_received *received, int64_t now)
{
    catch_up(port, now);
    usw_connection *connection = find(port, zmq_msg_get(&received->head, ZMQ_SRCFD));
    if (!connection || connection->spent)
        return NULL;
    connection->spent = connection->claimed = true;
    connection->route = received->route;
    return connection;
}

bool usw_connection_brought(const usw_connection *connection, const usw_port *port,
                            const usw_received *received)
{
    return connection->port == port &&
           !memcmp(&connection->route, &received->route, 1 + (size_t)received->route.size);
}

size_t usw_connection_send(usw_connection *connection, const usw_message *message, usw_loan *body)
{
    return usw_wire_send(&connection->port->wire, &connection->route, message, body);
}

void usw_connection_cut(usw_connection *connection)
{
    catch_up(connection->port, clock_steady());
    if (!connection->closed)
        usw_tcp_cut(connection->fd);
}

void usw_connection_release(usw_connection *connection, int64_t now)
{
    connection->claimed = false;
    connection->cut_at = now + RELEASED_FOR;
    if (connection->closed)
        free(connection);
}
