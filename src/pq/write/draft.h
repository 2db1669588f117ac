/* A product that is being written. */
#pragma once

#include "base/checksum.h"
#include "pq/file/record.h"

struct pq_draft {
    pq *queue;
    file_cursor *owner;
    uint32_t number;
    slot reserved;
    uint64_t filled;
    hasher *hashing; /* a local product's */
    checksum *sum;   /* an arrival's */
    pq_info info;    /* points into `description` */
    pq_info *hashed; /* if set, the commit gives it the checksum, digest and signature */
    uint8_t description[];
};
