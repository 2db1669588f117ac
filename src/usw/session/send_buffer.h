/* The bodies of parcels, from when a sender makes them until the transport has written them out.
 * A body is either a buffer of its own or content lent by the source. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct usw_send_buffer {
    const void *bytes;
    size_t size;
    /* The rest belongs to the functions below. */
    void *buffer;
    uint64_t seq;
    struct usw_send_buffer *next;
    atomic_bool returned;
} usw_send_buffer;

/* Safe from any thread. */
void usw_send_buffer_return(usw_send_buffer *lent);

/* What all the senders in a process share. Zero it to start. */
typedef struct usw_budget {
    uint64_t used; /* by buffers */
    unsigned senders;
    unsigned busy; /* those with a backlog */
} usw_budget;

/* One sender's send buffers, oldest first. */
typedef struct usw_send_buffers {
    usw_send_buffer *first, **end;
    usw_budget *budget;
    uint64_t bytes, buffered;
    uint64_t oldest_seq; /* of the content that is lent; 0 if none is */
} usw_send_buffers;

void usw_send_buffers_open(usw_send_buffers *buffers, usw_budget *budget);
void usw_send_buffers_close(usw_send_buffers *buffers); /* all must have been returned */

/* Takes over a buffer from malloc(). */
usw_send_buffer *usw_send_buffer_own(usw_send_buffers *buffers, void *buffer, size_t size);
usw_send_buffer *usw_send_buffer_lend(usw_send_buffers *buffers, const void *bytes, size_t size,
                                      uint64_t seq);

/* Forgets those that have been returned. */
void usw_send_buffers_collect(usw_send_buffers *buffers);

/* Whether the process is short of buffers, and this sender has more than its share. */
bool usw_send_buffers_over_budget(const usw_send_buffers *buffers);
