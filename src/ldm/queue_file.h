/* Reads the products in the queue file of a stopped LDM: version 7, as a 64-bit LDM writes it. The
 * file is input, and is never written. */
#pragma once

#include "ldm/xdr.h"

typedef struct ldm_queue_entry {
    int64_t inserted;
    uint64_t offset;
} ldm_queue_entry;

typedef struct ldm_queue_file {
    uint8_t *bytes;
    size_t size;
    uint64_t data_start, data_end;
    ldm_queue_entry *entries; /* oldest first */
    size_t count;
} ldm_queue_file;

/* PQ_NOT_FOUND: there is no such file. PQ_INVALID: it is not such a queue. Close it in any case. */
pq_status ldm_queue_file_open(const char *path, ldm_queue_file *queue, pq_error *error);
void ldm_queue_file_close(ldm_queue_file *queue);

typedef struct ldm_queue_product {
    pq_info info;
    const void *content;
    char id[LDM_ID_MAX + 1], origin[LDM_ORIGIN_MAX + 1];
} ldm_queue_product;

/* False if it is malformed. */
bool ldm_queue_file_read(const ldm_queue_file *queue, size_t index, ldm_queue_product *product);
