/* Filling a local draft from a file with one copy, in place of pq_write(). What is hashed is the
 * queue's own copy, so the product is consistent whatever happens to the file meanwhile. */
#pragma once

#include <pqrelay/pq.h>

#include <sys/types.h>

/* Copies these bytes of the file to the same place in the draft. The count is short only at the end
 * of the file; -1, with errno set. One other thread may call this, ahead of pq_draft_accept(). */
ssize_t pq_draft_copy(const pq_draft *draft, int fd, uint64_t at, size_t size);

/* Appends the next `size` bytes, which have been copied. */
void pq_draft_accept(pq_draft *draft, size_t size);

/* XXH3 of all that has been appended. */
uint64_t pq_draft_checksum(const pq_draft *draft);
