#include "usw/zmq/socket.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/sysinfo.h>

enum {
    CURVE_OVERHEAD = 64,
    Z85_KEY_SIZE = 41,
    /* Credit keeps a session far below this, so only a peer that has stopped reading meets it. */
    SEND_QUEUE = 4 * USW_WINDOW_PARCELS,
    RECEIVE_QUEUE = 32,
    HANDSHAKE_MS = 20000,
    IO_THREADS_MAX = 4,
};

pq_status usw_curve_check(pq_error *error)
{
    if (zmq_has("curve"))
        return PQ_OK;
    return error_set(
        error, PQ_INVALID,
        "this libzmq was built without CURVE, so keys cannot be used; install one that has it");
}

pq_status usw_key_make(uint8_t secret[USW_KEY_SIZE], pq_error *error)
{
    if (getrandom(secret, USW_KEY_SIZE, 0) != USW_KEY_SIZE)
        return error_system(error, "cannot make a key");
    return PQ_OK;
}

pq_status usw_key_public(const uint8_t secret[USW_KEY_SIZE], uint8_t public[USW_KEY_SIZE],
                         pq_error *error)
{
    char secret_text[Z85_KEY_SIZE], public_text[Z85_KEY_SIZE] = "";
    pq_status status = usw_curve_check(error);
    if (status == PQ_OK &&
        (!zmq_z85_encode(secret_text, secret, USW_KEY_SIZE) ||
         zmq_curve_public(public_text, secret_text) || !zmq_z85_decode(public, public_text)))
        return error_system(error, "libzmq cannot work out a CURVE public key");
    return status;
}

pq_status usw_context_open(void **context, pq_error *error)
{
    /* Bodies come and go at gigabytes a second: fresh pages for each would halve the rate. */
    mallopt(M_MMAP_THRESHOLD, 4 * USW_BODY_MAX);
    mallopt(M_TRIM_THRESHOLD, 32 * USW_BODY_MAX);
    if (!(*context = zmq_ctx_new()))
        return error_system(error, "cannot start ZeroMQ");
    if (zmq_ctx_set(*context, ZMQ_IO_THREADS, MIN(MAX(get_nprocs() / 2, 1), IO_THREADS_MAX)))
        return error_system(error, "cannot give ZeroMQ its threads");
    return PQ_OK;
}

void usw_context_close(void *context)
{
    while (context && zmq_ctx_term(context) && errno == EINTR)
        continue;
}

pq_status usw_socket_open(usw_socket *socket, void *context, int type, pq_error *error)
{
    *socket = (usw_socket){.zmq = zmq_socket(context, type), .unread = true};
    if (!socket->zmq)
        return error_system(error, "cannot make a socket");
    usw_socket_set(socket, ZMQ_LINGER, 0); /* closing sets it again, too late to be checked */
    if (zmq_getsockopt(socket->zmq, ZMQ_FD, &socket->fd, &(size_t){sizeof socket->fd}) == 0)
        return PQ_OK;
    pq_status status = error_system(error, "cannot wait on a socket");
    usw_socket_close(socket, 0);
    return status;
}

void usw_socket_set_bytes(usw_socket *socket, int option, const void *value, size_t size)
{
    if (zmq_setsockopt(socket->zmq, option, value, size) && !socket->refused_option) {
        socket->refused_option = option;
        socket->refused_errno = errno;
    }
}

void usw_socket_set(usw_socket *socket, int option, int value)
{
    usw_socket_set_bytes(socket, option, &value, sizeof value);
}

pq_status usw_socket_check(const usw_socket *socket, pq_error *error)
{
    int option = socket->refused_option;
    if (!option)
        return PQ_OK;
    bool curve = option >= ZMQ_CURVE_SERVER && option <= ZMQ_CURVE_SERVERKEY;
    errno = socket->refused_errno;
    return error_system(error, "libzmq refused %s option %d", curve ? "CURVE" : "socket", option);
}

void usw_socket_poll_on(usw_socket *socket, poll_set *polled)
{
    if (socket->zmq)
        poll_set_add(polled, socket->fd, &socket->unread);
}

void usw_socket_close(usw_socket *socket, int64_t linger)
{
    if (!socket->zmq)
        return;
    usw_socket_set(socket, ZMQ_LINGER, (int)(linger / MILLISECOND));
    zmq_close(socket->zmq);
    *socket = (usw_socket){0};
}

bool usw_socket_read(usw_socket *socket, zmq_msg_t *frame)
{
    while (socket->unread && zmq_msg_recv(frame, socket->zmq, ZMQ_DONTWAIT) < 0)
        socket->unread = errno == EINTR;
    return socket->unread;
}

static pq_status open_monitor(usw_link_socket *link, void *context, int events, pq_error *error)
{
    char name[48];
    snprintf(name, sizeof name, "inproc://monitor-%p", (void *)link);
    pq_status status = usw_socket_open(&link->monitor, context, ZMQ_PAIR, error);
    if (status != PQ_OK)
        return status;
    /* A full monitor would stop all traffic. */
    usw_socket_set(&link->monitor, ZMQ_RCVHWM, 0);
    if ((status = usw_socket_check(&link->monitor, error)) != PQ_OK)
        return status;
    if (zmq_connect(link->monitor.zmq, name) || zmq_socket_monitor(link->socket.zmq, name, events))
        return error_system(error, "cannot watch a socket");
    return PQ_OK;
}

pq_status usw_link_socket_open(usw_link_socket *link, void *context, int type, int events,
                               pq_error *error)
{
    *link = (usw_link_socket){.routed = type == ZMQ_ROUTER};
    pq_status status = usw_socket_open(&link->socket, context, type, error);
    if (status != PQ_OK)
        return status;
    int64_t frame_max = USW_BODY_MAX + CURVE_OVERHEAD;
    usw_socket_set_bytes(&link->socket, ZMQ_MAXMSGSIZE, &frame_max, sizeof frame_max);
    usw_socket_set(&link->socket, ZMQ_SNDHWM, SEND_QUEUE);
    usw_socket_set(&link->socket, ZMQ_RCVHWM, RECEIVE_QUEUE);
    usw_socket_set(&link->socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS);
    status = open_monitor(link, context, events, error);
    if (status != PQ_OK)
        usw_link_socket_close(link, 0);
    return status;
}

void usw_link_socket_poll_on(usw_link_socket *link, poll_set *polled)
{
    usw_socket_poll_on(&link->socket, polled);
    usw_socket_poll_on(&link->monitor, polled);
}

void usw_link_socket_close(usw_link_socket *link, int64_t linger)
{
    /* An event with no monitor to take it would block ZeroMQ's thread. */
    if (link->socket.zmq)
        zmq_socket_monitor(link->socket.zmq, NULL, 0);
    usw_socket_close(&link->monitor, 0);
    usw_socket_close(&link->socket, linger);
}

int usw_link_socket_event(usw_link_socket *link, int *value)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    int event = 0;
    if (usw_socket_read(&link->monitor, &frame)) {
        const uint8_t *bytes = zmq_msg_data(&frame);
        event = load16(bytes);
        *value = (int)load32(bytes + 2);
        usw_socket_read(&link->monitor, &frame);
    }
    zmq_msg_close(&frame);
    return event;
}

static void return_body(void *bytes, void *lent)
{
    (void)bytes;
    usw_send_buffer_return(lent);
}

static bool send_frame(usw_link_socket *link, zmq_msg_t *frame, bool more)
{
    int sent;
    do
        sent = zmq_msg_send(frame, link->socket.zmq, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0));
    while (sent < 0 && errno == EINTR);
    if (sent < 0)
        zmq_msg_close(frame);
    return sent >= 0;
}

static bool send_copy(usw_link_socket *link, const void *bytes, size_t size, bool more)
{
    zmq_msg_t frame;
    if (zmq_msg_init_size(&frame, size))
        return false;
    memcpy(zmq_msg_data(&frame), bytes, size);
    return send_frame(link, &frame, more);
}

size_t usw_link_socket_send(usw_link_socket *link, const usw_route *route,
                            const usw_message *message, usw_send_buffer *body)
{
    uint8_t head[USW_HEAD_MAX];
    size_t size = usw_encode(message, head);
    /* Sending may use up the descriptor's signal. */
    link->socket.unread = true;
    bool sent = (!route || send_copy(link, route->bytes, route->size, true)) &&
                send_copy(link, head, size, body != NULL);
    if (!body)
        return sent ? size : 0;
    size += body->size;
    zmq_msg_t frame;
    if (sent && !zmq_msg_init_data(&frame, (void *)body->bytes, body->size, return_body, body))
        return send_frame(link, &frame, false) ? size : 0;
    usw_send_buffer_return(body);
    return 0;
}

static void release_body(void *frame)
{
    zmq_msg_close(frame);
    free(frame);
}

/* False if more frames followed it. */
static bool read_body(usw_link_socket *link, usw_frame *body)
{
    zmq_msg_t *frame = must_alloc(1, sizeof *frame);
    zmq_msg_init(frame);
    unsigned frames = 0;
    while (usw_socket_read(&link->socket, frame) && zmq_msg_more(frame))
        frames++;
    *body = (usw_frame){zmq_msg_data(frame), zmq_msg_size(frame), release_body, frame};
    return !frames;
}

pq_status usw_link_socket_receive(usw_link_socket *link, usw_received *received, pq_error *error)
{
    zmq_msg_t *head = &received->head;
    zmq_msg_init(head);
    if (!usw_socket_read(&link->socket, head))
        return PQ_END;
    if (link->routed) {
        received->route.size = (uint8_t)MIN(zmq_msg_size(head), UINT8_MAX);
        memcpy(received->route.bytes, zmq_msg_data(head), received->route.size);
        usw_socket_read(&link->socket, head);
    }
    received->body = (usw_frame){0};
    bool framed = !zmq_msg_more(head) || read_body(link, &received->body);
    received->size = zmq_msg_size(head) + received->body.size;
    if (!framed)
        return error_set(error, PQ_INVALID, "a message has more than two frames");
    return usw_decode(zmq_msg_data(head), zmq_msg_size(head), &received->message, error);
}

void usw_received_close(usw_received *received)
{
    zmq_msg_close(&received->head);
    usw_frame_release(&received->body);
}

void usw_received_deliver(usw_received *received, usw_session *session, int64_t now)
{
    session->figures.wire_bytes += received->size;
    usw_session_take(session, &received->message, received->body, now);
    received->body = (usw_frame){0};
}
