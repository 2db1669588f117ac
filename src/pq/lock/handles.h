/* Who is attached. Each handle has a seat, and keeps an open-file-description lock on that seat's
 * byte: the kernel lets go of it when the process dies, in whatever container. One more byte, the
 * gate, lets handles come and go one at a time. Only seats_reap() needs the queue's lock. */
#pragma once

#include "pq/file/internal.h"

/* From here on, the file's bytes are for others to lock. */
enum { SEAT_BYTES_END = 1 << 16 };

/* Opens queue->fd, or sets errno. A forked child closes its copy at once, since that would keep the
 * locks of a parent that has died. Closing accepts any handle. */
bool seat_file_open(pq *queue);
void seat_file_close(pq *queue);

/* These three need only the file open, not mapped. */
bool gate_try(int fd);
void gate_leave(int fd);
bool seats_taken(int fd); /* by any other handle */

/* Inside the gate. */
pq_status seat_take(pq *queue, pq_error *error);
void seat_leave(pq *queue);

shared_seat *seat_of(const pq *queue, token who);

/* Whether a handle has neither closed nor been found dead. */
bool token_is_seated(const pq *queue, token who);

/* The same, asking the kernel. */
bool token_lives(const pq *queue, token who);

/* Takes back the seats and pins of dead handles, and has the next holder of the lock take back
 * their reservations. True if there were any. */
bool seats_reap(pq *queue);
