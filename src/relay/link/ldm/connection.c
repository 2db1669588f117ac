#include "relay/link/ldm/connection.h"

#include "base/bytes.h"
#include "base/error.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* Little enough to be still in the cache when it is hashed and copied. */
enum { READ_MAX = 256 * 1024 };

void ldm_connection_open(ldm_connection *connection, int fd)
{
    *connection = (ldm_connection){.fd = fd, .heard = clock_steady(), .read_max = READ_MAX};
    ldm_input_open(&connection->input, LDM_INPUT_LEAST);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void ldm_connection_close(ldm_connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = -1;
    ldm_input_close(&connection->input);
}

static pq_status closed(pq_error *error)
{
    return error_set(error, PQ_END, "the other end closed the connection");
}

static pq_status broken(pq_error *error)
{
    return error_set(error, PQ_NOT_FOUND, "the connection broke: %s", strerror(errno));
}

pq_status ldm_connection_read(ldm_connection *connection, pq_error *error)
{
    size_t room;
    uint8_t *to = ldm_input_room(&connection->input, &room);
    ssize_t size =
        recv(connection->fd, to, MIN(room, MIN(connection->read_max, READ_MAX)), MSG_DONTWAIT);
    if (size < 0 && errno != ECONNRESET)
        return errno == EAGAIN ? PQ_AGAIN : broken(error);
    if (size <= 0)
        return closed(error);
    ldm_input_add(&connection->input, (size_t)size);
    connection->wire_bytes += (size_t)size;
    connection->heard = clock_steady();
    return PQ_OK;
}

pq_status ldm_connection_next(ldm_connection *connection, ldm_message *message, pq_error *error)
{
    pq_status status = ldm_input_next(&connection->input, message, error);
    if (status == PQ_AGAIN && (status = ldm_connection_read(connection, error)) == PQ_OK)
        status = ldm_input_next(&connection->input, message, error);
    return status;
}

pq_status ldm_connection_send(ldm_connection *connection, const ldm_message *message,
                              pq_error *error)
{
    uint8_t bytes[LDM_HEAD_MAX];
    size_t size = ldm_encode(message, bytes);
    if (!size)
        return error_set(error, PQ_INVALID, "a pattern or a product is not fit to send to an LDM");
    ssize_t sent = send(connection->fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        return closed(error);
    if (sent < 0 && errno != EAGAIN)
        return broken(error);
    if (sent != (ssize_t)size)
        return error_set(error, PQ_NOT_FOUND, "the other end does not read its replies");
    connection->wire_bytes += size;
    return PQ_OK;
}
