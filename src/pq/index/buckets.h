/* Filling a hash table anew. Its stores fall at random, and in a file that the kernel is writing
 * back each would dirty a page again. So on a disk the handle's pointer is turned to private
 * memory, if there is enough, and the table is copied to the file in order. */
#pragma once

#include "pq/file/internal.h"

typedef struct bucket_refill {
    uint32_t **table, *in_file;
    size_t size;
} bucket_refill;

/* Until the end, *table is `count` buckets that start empty. */
bucket_refill buckets_begin(const pq *queue, uint32_t **table, uint64_t count);
void buckets_end(const bucket_refill *refill);
