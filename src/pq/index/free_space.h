/* Free space in the data area: best fit, with neighbours coalesced. */
#pragma once

#include "pq/file/internal.h"

/* Leaves nothing free. */
void free_space_clear(pq *queue);

uint64_t free_space_largest(const pq *queue);
bool free_space_fits(const pq *queue, uint64_t length);

/* False if nothing is large enough. */
bool free_space_take(pq *queue, uint64_t length, uint64_t *offset);

/* Returns the length of the free extent that it has become part of. */
uint64_t free_space_give(pq *queue, extent freed);

/* Undoes free_space_give(). */
void free_space_take_back(pq *queue, extent wanted);

uint64_t free_space_checksum(const pq *queue, uint64_t seed);

/* The part of the data area that records can use. */
static inline uint64_t space_size(const pq *queue)
{
    return queue->limits.size / PQ_RECORD_ALIGN * PQ_RECORD_ALIGN;
}
