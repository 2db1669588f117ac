#include "pq/file/record.h"

#include "base/checksum.h"
#include "base/checksum_inline.h"
#include "base/error.h"
#include "base/io.h"
#include "pq/reader.h"
#include "product/description.h"

#include <sys/mman.h>
#include <unistd.h>

/* From here up, one system call costs less than the page faults that it saves. */
#define LARGE_WRITE (16 * KIB)
#define LARGE_READ (256 * KIB)

void record_describe(const pq *queue, const slot *entry, const void *description, bool hop)
{
    uint8_t *to = record_description(queue, entry);
    if (queue->in_memory) /* there a read maps 16 pages, writable, where a write maps one */
        (void)*(volatile const uint8_t *)(to + entry->description_size - 1 + MIN(entry->size, 256));
    store64(to - PQ_RECORD_BINDING, 0); /* takes the page fault now, rather than under the lock */
    memcpy(to, description, entry->description_size);
    /* The padding is sent too, when a run of records leaves straight from the map. */
    uint64_t used = PQ_RECORD_BINDING + entry->description_size + entry->size;
    memset(to - PQ_RECORD_BINDING + used, 0, round_up(used, PQ_RECORD_ALIGN) - used);
    if (hop && to[DESCRIPTION_HOPS_AT] < UINT8_MAX)
        to[DESCRIPTION_HOPS_AT]++;
}

pq_status record_fill(const pq *queue, const slot *entry, uint64_t at, const void *bytes,
                      size_t size, pq_error *error)
{
    uint8_t *to = record_content(queue, entry) + at;
    if (size >= LARGE_WRITE) {
        if (!pwrite_all(queue->fd, bytes, size, (uint64_t)(to - queue->map)))
            return error_system(error, "cannot write to the queue %s", queue->path);
    } else if (size) {
        memcpy(to, bytes, size);
    }
    return PQ_OK;
}

pq_status record_write(const pq *queue, const slot *entry, const void *description, bool hop,
                       const void *content, pq_error *error)
{
    /* A fault on a page that is not cached reads all around it from disk; pwrite() does not. */
    bool content_first = entry->size >= LARGE_WRITE;
    if (!content_first)
        record_describe(queue, entry, description, hop);
    pq_status status = record_fill(queue, entry, 0, content, entry->size, error);
    if (content_first)
        record_describe(queue, entry, description, hop);
    return status;
}

static uint64_t binding_of(const pq *queue, const slot *entry)
{
    const uint8_t *description = record_description(queue, entry);
    uint64_t facts[] = {load64(description), entry->seq, description[DESCRIPTION_HOPS_AT]};
    return checksum_short(facts, sizeof facts, queue->seed);
}

void record_bind(const pq *queue, const slot *entry)
{
    store64(queue->data + entry->offset, binding_of(queue, entry));
}

static bool is_bound(const pq *queue, const slot *entry)
{
    return entry->description_size >= DESCRIPTION_MIN &&
           load64(queue->data + entry->offset) == binding_of(queue, entry);
}

bool record_read_info(const pq *queue, const slot *entry, pq_info *info)
{
    return is_bound(queue, entry) &&
           description_decode(record_description(queue, entry), entry->description_size, info) ==
               entry->description_size &&
           info->size == entry->size;
}

bool record_id_lacks(const pq *queue, const slot *entry, const char *text, size_t length)
{
    uint64_t size = queue->limits.size;
    if (entry->state != SLOT_PRODUCT || entry->offset > size ||
        record_length(entry->description_size, 0) > size - entry->offset || !is_bound(queue, entry))
        return false;
    return description_id_lacks(record_description(queue, entry), entry->description_size, text,
                                length);
}

bool record_read_gap(const pq *queue, const slot *entry, pq_gap *gap)
{
    return entry->description_size == GAP_SIZE && is_bound(queue, entry) &&
           gap_decode(record_description(queue, entry), gap);
}

void pq_prefetch(const void *bytes, size_t size)
{
    size_t skew = (uintptr_t)bytes % (size_t)getpagesize();
    madvise((char *)bytes - skew, size + skew, MADV_POPULATE_READ);
}

bool record_content_is_intact(const void *content, const pq_info *info)
{
    if (info->size >= LARGE_READ)
        pq_prefetch(content, MIN(info->size, GIB));
    return checksum_of(content, info->size) == info->checksum;
}

bool record_is_intact(const pq *queue, const slot *entry)
{
    pq_info info;
    pq_gap gap;
    if (entry->state == SLOT_GAP)
        return record_read_gap(queue, entry, &gap);
    return entry->state != SLOT_PRODUCT ||
           (record_read_info(queue, entry, &info) &&
            record_content_is_intact(record_content(queue, entry), &info));
}
