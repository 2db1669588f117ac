/* A nameless file for an upload that is not yet whole. SHA-256 is as slow as the network, so a
 * thread hashes it while it comes. */
#pragma once

#include <pqrelay/product.h>

#include <stddef.h>

typedef struct upload_spool upload_spool;

pq_status upload_spool_open(const char *folder, upload_spool **opened, pq_error *error);
void upload_spool_close(upload_spool *spool); /* accepts NULL */

int upload_spool_fd(const upload_spool *spool);
pq_status upload_spool_add(upload_spool *spool, const void *bytes, size_t size, pq_error *error);

/* Once, after the last bytes: as hasher_finish(). */
pq_status upload_spool_finish(upload_spool *spool, pq_info *info, pq_error *error);
