#include "pq/file/format.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/file_system.h"
#include "base/units.h"
#include "pq/inspect.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define SIZE_LEAST (4 * KIB)
#define SIZE_MOST (64 * 1024 * GIB)
#define SLOTS_MOST (UINT64_C(1) << 28)
#define HISTORY_MOST (UINT64_C(1) << 30)

/* One slot a KiB suits bulletins. Past a GiB, a queue is probably for larger products. */
static uint64_t default_slots(uint64_t size)
{
    uint64_t slots = size <= GIB ? size / KIB : MIB + (size - GIB) / (64 * KIB);
    return MIN(MAX(slots, 64), 16 * MIB);
}

pq_status pq_limits_resolve(pq_limits *limits, pq_error *error)
{
    if (!limits->size)
        limits->size = GIB;
    if (limits->size < SIZE_LEAST || limits->size > SIZE_MOST)
        return error_set(error, PQ_INVALID, "a queue's size is from %s to %s, not %s",
                         show_size(SIZE_LEAST).text, show_size(SIZE_MOST).text,
                         show_size(limits->size).text);
    if (!limits->slots)
        limits->slots = default_slots(limits->size);
    if (limits->slots > SLOTS_MOST)
        return error_set(error, PQ_INVALID, "a queue has at most %s slots",
                         show_count(SLOTS_MOST).text);
    if (!limits->max_product)
        limits->max_product = limits->size / 2;
    if (limits->max_product > limits->size)
        return error_set(error, PQ_INVALID, "max-product (%s) is more than the queue's size (%s)",
                         show_size(limits->max_product).text, show_size(limits->size).text);
    if (!limits->history)
        limits->history = 4 * limits->slots;
    if (limits->history > HISTORY_MOST)
        return error_set(error, PQ_INVALID, "a queue's history has at most %s signatures",
                         show_count(HISTORY_MOST).text);
    return PQ_OK;
}

file_sections sections_of(const file_identity *identity)
{
    file_sections at = {.runtime = PAGE};
    at.cursors = at.runtime + RUNTIME_SIZE;
    at.gaps = at.cursors + PQ_CURSORS * sizeof(file_cursor);
    at.slots = at.gaps + PQ_GAP_LOG * sizeof(file_gap);
    at.history = at.slots + round_up(identity->limits.slots * sizeof(slot), PAGE);
    at.index = at.history + round_up(identity->limits.history * PQ_SIGNATURE_SIZE, PAGE);
    at.data = at.index + round_up(identity->index_size, PAGE);
    at.end = at.data + round_up(identity->limits.size, PAGE);
    return at;
}

uint64_t identity_check(const file_identity *identity)
{
    return checksum_of(identity, offsetof(file_identity, check));
}

static bool identity_is_sound(const file_identity *identity)
{
    pq_limits limits = identity->limits;
    return identity->check == identity_check(identity) && identity->index_size <= SIZE_MOST &&
           pq_limits_resolve(&limits, NULL) == PQ_OK &&
           memcmp(&limits, &identity->limits, sizeof limits) == 0;
}

pq_status identity_read(int fd, const char *path, file_identity *identity, pq_error *error)
{
    static const char remedy[] =
        "restore it from a copy, or start afresh with \"pqrelay create -c\"";
    struct stat file;
    *identity = (file_identity){0};
    if (fstat(fd, &file) != 0 ||
        (S_ISREG(file.st_mode) && pread(fd, identity, sizeof *identity, 0) < 0))
        return error_system(error, "cannot read the queue %s", path);
    if (memcmp(identity->magic, PQ_LDM_MAGIC, sizeof identity->magic) == 0)
        return error_set(error, PQ_INVALID,
                         "%s is an LDM's own queue, which pqrelay neither uses nor replaces: give "
                         "another path",
                         path);
    if (memcmp(identity->magic, QUEUE_MAGIC, sizeof identity->magic) != 0)
        return error_set(error, PQ_DAMAGED,
                         "%s is not a pqrelay queue%s: check the path, or make a queue in its "
                         "place with \"pqrelay create -c\"",
                         path, file.st_size ? ", or its start was overwritten" : " (it is empty)");
    if (identity->format > QUEUE_FORMAT)
        return error_set(error, PQ_DAMAGED,
                         "%s has format version %" PRIu64 ", newer than the %d that this program "
                         "reads: upgrade pqrelay",
                         path, identity->format, QUEUE_FORMAT);
    bool has_header = file.st_size >= PAGE;
    if (has_header && !identity_is_sound(identity))
        return error_set(error, PQ_DAMAGED, "the header of the queue %s is damaged: %s", path,
                         remedy);
    uint64_t size = has_header ? sections_of(identity).end : PAGE;
    if ((uint64_t)file.st_size < size)
        return error_set(error, PQ_DAMAGED, "the queue %s is truncated, to %s bytes from %s%s: %s",
                         path, show_count((uint64_t)file.st_size).text, show_count(size).text,
                         has_header ? "" : " or more", remedy);
    return PQ_OK;
}

bool pq_starts_as_queue(const char *path)
{
    char start[sizeof QUEUE_MAGIC] = "";
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool same = read(fd, start, sizeof start - 1) > 0 && strcmp(start, QUEUE_MAGIC) == 0;
    close(fd);
    return same;
}

pq_status file_system_check(int fd, const char *path, bool *in_memory, pq_error *error)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return error_system(error, "cannot examine the file system of %s", path);
    if (network_file_system(&system))
        return error_set(error, PQ_INVALID,
                         "%s is on a network file system (%s), which cannot share a mapped file "
                         "safely: put the queue on a local disk",
                         path, network_file_system(&system));
    *in_memory = system.f_type == TMPFS_MAGIC;
    return PQ_OK;
}
