/* The file is a header, the products in XDR, and indexes. Of those only the table of insertion
 * times is needed. Its place follows from primes and paddings, so it is found by its first entry.
 */
#include "ldm/queue_file.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAGIC = 0x50515545, FORMAT = 7, SENTINELS = 2 };

typedef struct file_header {
    uint64_t magic, version, data_start, index_start, index_size, slots;
} file_header;

/* A free one has -1 for its time. */
typedef struct time_entry {
    int64_t seconds, microseconds, offset, links;
} time_entry;

static int by_time(const void *a, const void *b)
{
    int64_t first = ((const ldm_queue_entry *)a)->inserted;
    int64_t second = ((const ldm_queue_entry *)b)->inserted;
    return (first > second) - (first < second);
}

static bool list_entries(ldm_queue_file *queue)
{
    static const int64_t end_of_time[] = {INT32_MAX, SECOND - 1, -1};
    file_header header;
    memcpy(&header, queue->bytes, sizeof header);
    if (header.magic != MAGIC || header.version != FORMAT || header.index_start >= queue->size)
        return false;
    const uint8_t *end = queue->bytes + queue->size;
    const uint8_t *table =
        memmem(queue->bytes + header.index_start, queue->size - header.index_start, end_of_time,
               sizeof end_of_time);
    size_t room = table ? (size_t)(end - table) / sizeof(time_entry) : 0;
    if (room < SENTINELS || header.slots > room - SENTINELS)
        return false;
    queue->data_start = header.data_start;
    queue->data_end = header.index_start;
    queue->entries = must_alloc(header.slots + 1, sizeof *queue->entries);
    for (size_t i = 0; i < header.slots; i++) {
        time_entry entry;
        memcpy(&entry, table + (SENTINELS + i) * sizeof entry, sizeof entry);
        if ((uint64_t)entry.seconds <= UINT32_MAX && (uint64_t)entry.microseconds <= SECOND)
            queue->entries[queue->count++] = (ldm_queue_entry){
                entry.seconds * SECOND + entry.microseconds, (uint64_t)entry.offset};
    }
    qsort(queue->entries, queue->count, sizeof *queue->entries, by_time);
    return true;
}

static pq_status map(int fd, const char *path, ldm_queue_file *queue, pq_error *error)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return error_system(error, "cannot read %s", path);
    if (S_ISREG(file.st_mode) && (size_t)file.st_size >= sizeof(file_header)) {
        void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (bytes == MAP_FAILED)
            return error_system(error, "cannot map %s", path);
        queue->bytes = bytes;
        queue->size = (size_t)file.st_size;
    }
    return queue->bytes && list_entries(queue)
               ? PQ_OK
               : error_set(error, PQ_INVALID, "%s is not a sound queue of a 64-bit LDM 6", path);
}

pq_status ldm_queue_file_open(const char *path, ldm_queue_file *queue, pq_error *error)
{
    *queue = (ldm_queue_file){0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(error, PQ_NOT_FOUND, "there is no queue %s", path);
    if (fd < 0)
        return error_system(error, "cannot read %s", path);
    pq_status status = map(fd, path, queue, error);
    close(fd);
    return status;
}

void ldm_queue_file_close(ldm_queue_file *queue)
{
    if (queue->bytes)
        munmap(queue->bytes, queue->size);
    free(queue->entries);
}

bool ldm_queue_file_read(const ldm_queue_file *queue, size_t index, ldm_queue_product *product)
{
    uint64_t offset = queue->entries[index].offset;
    if (offset < queue->data_start || offset >= queue->data_end)
        return false;
    xdr_reader from = {queue->bytes + offset, queue->bytes + queue->data_end, false};
    xdr_get_info(&from, &product->info, product->id, product->origin);
    product->content = from.at;
    return !from.bad && product->info.size <= (uint64_t)(from.end - from.at);
}
