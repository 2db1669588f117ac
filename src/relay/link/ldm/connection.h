/* A TCP connection that speaks LDM's protocol, whoever called. No call waits. A failure's status
 * is PQ_NOT_FOUND, as for any link that is down. */
#pragma once

#include "ldm/input.h"

typedef struct ldm_connection {
    int fd; /* not blocking; -1 once closed */
    ldm_input input;
    int64_t heard;       /* when bytes last came, by clock_steady() */
    uint64_t wire_bytes; /* read, and sent by ldm_connection_send() */
    size_t read_max;     /* at once; the owner may lower it */
} ldm_connection;

/* Takes over `fd`. */
void ldm_connection_open(ldm_connection *connection, int fd);
void ldm_connection_close(ldm_connection *connection);

/* Reads once, into ldm_input_room(). PQ_AGAIN: nothing came. PQ_END: the peer has closed. */
pq_status ldm_connection_read(ldm_connection *connection, pq_error *error);

/* The next message, reading if need be. PQ_AGAIN and PQ_END as above. */
pq_status ldm_connection_next(ldm_connection *connection, ldm_message *message, pq_error *error);

/* For a message with no content. It fails if the socket is full: the peer is not reading.
 * PQ_END as above. */
pq_status ldm_connection_send(ldm_connection *connection, const ldm_message *message,
                              pq_error *error);
