#include "relay/link/ldm/outbox.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

void ldm_outbox_open(ldm_outbox *outbox, uint32_t version, usw_pacer *pacer)
{
    *outbox =
        (ldm_outbox){.xid = (uint32_t)clock_wall(), .version = version, .allowance.pacer = pacer};
}

void ldm_outbox_close(ldm_outbox *outbox)
{
    free(outbox->bytes);
    outbox->bytes = NULL;
    outbox->start = outbox->end = 0;
}

size_t ldm_outbox_room(const ldm_outbox *outbox)
{
    return LDM_OUTBOX_WHOLE - MIN(outbox->end, LDM_OUTBOX_WHOLE);
}

uint8_t *ldm_outbox_end(ldm_outbox *outbox)
{
    if (!outbox->bytes)
        outbox->bytes = must_resize(NULL, LDM_OUTBOX_SIZE, 1);
    return outbox->bytes + outbox->end;
}

uint32_t ldm_outbox_call(ldm_outbox *outbox, ldm_message call)
{
    call.kind = LDM_CALL;
    call.xid = ++outbox->xid;
    call.version = outbox->version;
    outbox->unflushed = call.procedure != LDM_NULLPROC;
    size_t size = ldm_encode(&call, ldm_outbox_end(outbox));
    assert(size);
    outbox->end += size;
    return call.xid;
}

pq_status ldm_outbox_write(ldm_outbox *outbox, ldm_connection *connection, int64_t now,
                           pq_error *error)
{
    size_t size = MIN(outbox->end - outbox->start, usw_allowance_quantum(&outbox->allowance));
    if (size && now >= outbox->allowance.ready) {
        ssize_t sent =
            send(connection->fd, outbox->bytes + outbox->start, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return error_set(error, errno == EPIPE || errno == ECONNRESET ? PQ_END : PQ_NOT_FOUND,
                             "the connection broke: %s", strerror(errno));
        size = (size_t)MAX(sent, 0);
        outbox->start += size;
        connection->wire_bytes += size;
        usw_allowance_spend(&outbox->allowance, size, now);
    }
    if (outbox->start < outbox->end)
        return PQ_AGAIN;
    ldm_outbox_close(outbox);
    return PQ_OK;
}

void ldm_outbox_poll_on(const ldm_outbox *outbox, const ldm_connection *connection, bool *ready,
                        poll_set *polled)
{
    bool paced = outbox->end && clock_steady() < outbox->allowance.ready;
    if (paced)
        poll_set_until(polled, outbox->allowance.ready);
    poll_set_add_events(polled, connection->fd, outbox->end && !paced ? POLLIN | POLLOUT : POLLIN,
                        ready);
}
