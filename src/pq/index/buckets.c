#include "pq/index/buckets.h"

#include <sys/mman.h>

bucket_refill buckets_begin(const pq *queue, uint32_t **table, uint64_t count)
{
    bucket_refill refill = {table, *table, count * sizeof **table};
    void *room = queue->in_memory ? MAP_FAILED
                                  : mmap(NULL, refill.size, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) {
        memset(*table, 0, refill.size);
    } else {
        madvise(room, refill.size, MADV_HUGEPAGE);
        *table = room;
    }
    return refill;
}

void buckets_end(const bucket_refill *refill)
{
    if (*refill->table == refill->in_file)
        return;
    memcpy(refill->in_file, *refill->table, refill->size);
    munmap(*refill->table, refill->size);
    *refill->table = refill->in_file;
}
