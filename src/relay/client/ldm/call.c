#include "relay/client/ldm/call.h"

#include "base/bytes.h"
#include "base/random.h"
#include "base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CONNECT_WITHIN (5 * SECOND)
#define SENSE_WITHIN (3 * SECOND)
/* Beyond a round trip, for a pqrelay to send its first bytes. */
#define GREETING_WITHIN (50 * MILLISECOND)

int64_t ldm_timeout_of(const client_target *peer)
{
    return peer->timeout ? peer->timeout : LDM_TIMEOUT;
}

/* PQ_AGAIN: the deadline has passed. */
static pq_status await(link_dial *dial, int fd, short events, int64_t deadline, pq_error *error)
{
    pq_status status = PQ_OK;
    for (bool ready = false; status == PQ_OK && !ready;) {
        if (clock_steady() >= deadline)
            return PQ_AGAIN;
        poll_set polled;
        poll_set_start(&polled, deadline);
        poll_set_add(&polled, fd, &ready);
        polled.fds[0].events = events;
        status = dial_wait(dial, &polled, error);
    }
    return status;
}

static pq_status connect_at(link_dial *dial, const net_address *address, ldm_connection *connection,
                            pq_error *error)
{
    int fd = tcp_connect(address, dial->peer->where.port), cause = errno;
    if (fd >= 0) {
        int64_t patience = MIN(CONNECT_WITHIN, ldm_timeout_of(dial->peer));
        pq_status status = await(dial, fd, POLLOUT, clock_steady() + patience, error);
        cause = ETIMEDOUT;
        if (status == PQ_OK)
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
        if (!cause) {
            ldm_connection_open(connection, fd);
            return PQ_OK;
        }
        close(fd);
        if (status == PQ_INTERRUPTED)
            return status;
    }
    return error_set(error, PQ_NOT_FOUND,
                     "cannot connect (%s); check that an LDM is running there, and that no "
                     "firewall is in the way",
                     strerror(cause));
}

/* A pqrelay speaks first, but may not get to that if it is called in LDM's protocol at once. */
static bool is_greeted(link_dial *dial, const ldm_connection *connection)
{
    int64_t patience = 2 * (int64_t)tcp_figures_of(connection->fd).rtt_us + GREETING_WITHIN;
    return await(dial, connection->fd, POLLIN, clock_steady() + patience, NULL) == PQ_OK;
}

pq_status ldm_dial(link_dial *dial, ldm_connection *connection, pq_error *error)
{
    *connection = (ldm_connection){.fd = -1};
    dns_answer answer;
    pq_status status = dial_resolve(dial, ldm_timeout_of(dial->peer), &answer, error);
    if (status != PQ_OK)
        return status;
    /* IPv4 first: an LDM listens on nothing else. */
    status = PQ_NOT_FOUND;
    for (int six = 0; six < 2; six++)
        for (unsigned i = 0; i < answer.count && status == PQ_NOT_FOUND; i++)
            if ((strchr(answer.addresses[i].text, ':') != NULL) == six)
                status = connect_at(dial, &answer.addresses[i], connection, error);
    if (status == PQ_OK && dial->pause) /* the last call failed */
        is_greeted(dial, connection);
    return status;
}

static pq_status await_reply(link_dial *dial, ldm_connection *connection, uint32_t xid,
                             ldm_message *reply, pq_error *error)
{
    int64_t timeout = ldm_timeout_of(dial->peer), deadline = clock_steady() + timeout;
    pq_status status = PQ_OK;
    while (status == PQ_OK && clock_steady() < deadline) {
        status = ldm_connection_next(connection, reply, error);
        /* An unknown host is refused before its call is read. */
        if (status == PQ_OK && reply->kind == LDM_REPLY &&
            (reply->xid == xid || reply->status == LDM_REFUSED))
            return PQ_OK;
        if (status == PQ_AGAIN)
            status = await(dial, connection->fd, POLLIN, deadline, error);
    }
    if (status == PQ_END)
        return error_set(error, PQ_NOT_FOUND,
                         "it closed the connection without an answer; check that the port is an "
                         "LDM's and not pqrelay's own, and that it is not at its limit of clients");
    if (status == PQ_OK || status == PQ_AGAIN)
        return error_set(error, PQ_NOT_FOUND, "no answer in %s; check that the port is an LDM's",
                         show_duration(timeout).text);
    return status;
}

pq_status ldm_ask(link_dial *dial, ldm_connection *connection, ldm_message *message,
                  pq_error *error)
{
    ldm_message call = *message;
    call.xid = random_number() | 1;
    /* A peer that has closed may have said why. */
    pq_status status = ldm_connection_send(connection, &call, error);
    if (status == PQ_OK || status == PQ_END)
        status = await_reply(dial, connection, call.xid, message, error);
    if (status != PQ_OK)
        return status;
    if (message->status != LDM_SUCCESS)
        return error_set(error, PQ_INVALID, "refused: %s", ldm_status_text(message->status));
    if (!ldm_decode_result(message, call.version, call.procedure, &connection->input.storage))
        return error_set(error, PQ_INVALID, "its answer is not in LDM's protocol");
    return PQ_OK;
}

link_protocol ldm_sense(const client_target *peer, int64_t patience, bool *listens)
{
    client_target hurried = *peer;
    hurried.timeout = MIN(patience, ldm_timeout_of(peer));
    link_dial dial = dial_start(&hurried, -1);
    ldm_connection connection;
    ldm_message message = {.version = 5, .procedure = LDM_NULLPROC};
    pq_error error;
    *listens = ldm_dial(&dial, &connection, &error) == PQ_OK;
    if (*listens && is_greeted(&dial, &connection))
        ldm_connection_next(&connection, &message, &error);
    else if (*listens)
        ldm_ask(&dial, &connection, &message, &error);
    link_protocol heard = ldm_input_is_zmtp(&connection.input) ? PROTOCOL_USW
                          : message.kind == LDM_REPLY          ? PROTOCOL_LDM
                                                               : PROTOCOL_UNSAID;
    ldm_connection_close(&connection);
    return heard;
}

void ldm_choose_protocol(client_target *peer)
{
    client_target other = *peer;
    other.where.port = peer->where.port == LDM_PORT ? CONFIG_DEFAULT_PORT : LDM_PORT;
    bool listens;
    link_protocol heard = ldm_sense(peer, SENSE_WITHIN, &listens);
    if (!listens && !peer->where.port_given) {
        heard = ldm_sense(&other, SENSE_WITHIN, &listens);
        peer->where = listens ? other.where : peer->where;
    }
    /* An LDM is silent while it looks up its caller's name. */
    bool likely_ldm = peer->where.port == LDM_PORT || (listens && peer->where.port_given);
    peer->protocol = heard ? heard : likely_ldm ? PROTOCOL_LDM : PROTOCOL_USW;
}
