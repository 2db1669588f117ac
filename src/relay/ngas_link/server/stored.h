/* Reads a version's bytes from its archive. PQ_NOT_FOUND: they are not there. PQ_DAMAGED: what is
 * there differs. */
#pragma once

#include "relay/filing/medium/shelf.h"
#include "relay/ngas_link/server/versions.h"

typedef struct stored_file {
    shelf place;
    shelf_file source;
    pq_info info;     /* with no strings */
    bool is_as_filed; /* by its time */
} stored_file;

/* The version must have a row. Close it even after a failure. */
pq_status stored_open(const ngas_version *version, stored_file *file, pq_error *error);
void stored_close(stored_file *file);

pq_status stored_read(stored_file *file, uint64_t at, void *bytes, size_t size, pq_error *error);

/* Reads all of it, against its checksum. With `sums`, against its digest too, and sets those. */
pq_status stored_verify(stored_file *file, const ngas_server *server, crc_pair *sums,
                        pq_error *error);

/* Opens, verifies and closes. */
pq_status stored_check(const ngas_version *version, const ngas_server *server, crc_pair *sums,
                       pq_error *error);
