/* A product that is being written. */
#pragma once

#include "base/checksum.h"
#include "pq/file/record.h"
#include "product/cutter.h"

struct pq_draft {
    pq *queue;
    file_cursor *owner;
    uint32_t number;
    slot reserved;
    uint64_t filled;
    bool arrival;
    /* It has one of these three. */
    hasher *hashing; /* a local product's */
    checksum *sum;   /* of one that has its hashes already */
    cutter *cutting; /* a new segment's; borrowed */
    pq_info info;    /* points into `description`, or the cutter */
    pq_info *hashed; /* if set, the commit gives it the checksum, digest and signature */
    uint8_t description[];
};

/* pq_reserve() for a local product that has its defaults and its hashes. */
pq_status draft_reserve_hashed(pq *queue, const pq_info *info, pq_draft **made, pq_error *error);

/* For content that reaches the record other than by pq_write(). */
void draft_hash(pq_draft *draft, const void *bytes, size_t size);
