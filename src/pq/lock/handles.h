/* Who is attached. Each handle has an entry, and keeps an open-file-description lock on that
 * entry's byte: the kernel lets go of it when the process dies, in whatever container. One more
 * byte, the attach lock, lets handles come and go one at a time. Only handles_reap() needs the
 * queue's lock. */
#pragma once

#include "pq/file/internal.h"

/* Opens queue->fd, or sets errno. A forked child closes its copy at once, since that would keep the
 * locks of a parent that has died. Closing accepts any handle. */
bool seat_file_open(pq *queue);
void seat_file_close(pq *queue);

/* These three need only the file open, not mapped. */
bool attach_lock_try(int fd);
void attach_unlock(int fd);
bool handles_exist(int fd); /* by any other handle */

/* With the attach lock. */
pq_status handle_register(pq *queue, pq_error *error);
void handle_unregister(pq *queue);

/* With the attach lock: a living handle of release 1, or NULL. Later ones lock a second byte. */
const shared_handle *handles_find_release_1(const pq *queue);

shared_handle *handle_entry(const pq *queue, handle_id who);

/* Whether a handle has neither closed nor been found dead. */
bool handle_is_registered(const pq *queue, handle_id who);

/* The same, asking the kernel. */
bool handle_lives(const pq *queue, handle_id who);

/* Takes back the entries and pins of dead handles, and has the next holder of the lock take back
 * their reservations. True if there were any. */
bool handles_reap(pq *queue);
