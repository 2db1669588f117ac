#include "pq/blank.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "pq/map.h"
#include "pq/space.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

static pq_status too_large(const pq *queue, uint64_t size, const char *limit, uint64_t allowed,
                           int cause, pq_error *error)
{
    error_fill(
        error, PQ_SYSTEM,
        "cannot create the queue %s: it needs %s (%s bytes, indexes included), but %s %s (%s "
        "bytes): choose a smaller size, or make room",
        queue->path, show_size(size).text, show_count(size).text, limit, show_size(allowed).text,
        show_count(allowed).text);
    if (error)
        error->system_errno = cause;
    return PQ_SYSTEM;
}

/* Every block is allocated now, so that no store through the map can meet a full disk. */
static pq_status allocate(const pq *queue, uint64_t size, pq_error *error)
{
    struct rlimit limit;
    struct statvfs disk;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || fstatvfs(queue->fd, &disk) != 0)
        return error_system(error, "cannot create the queue %s", queue->path);
    if (size > limit.rlim_cur)
        return too_large(queue, size, "the limit on file size (ulimit -f) is", limit.rlim_cur,
                         EFBIG, error);
    uint64_t available = disk.f_bavail * disk.f_frsize;
    int cause = disk.f_blocks && size > available ? ENOSPC : EINTR;
    while (cause == EINTR)
        cause = posix_fallocate(queue->fd, 0, (off_t)size);
    if (cause == ENOSPC)
        return too_large(queue, size, "the free space on its disk is", available, ENOSPC, error);
    errno = cause;
    return cause ? error_system(error, "cannot allocate %s for the queue %s", show_size(size).text,
                                queue->path)
                 : PQ_OK;
}

static pq_status lay_out(pq *queue, file_identity *identity, pq_error *error)
{
    char folder[PATH_MAX];
    text_copy(folder, sizeof folder, queue->path);
    pq_status status = pq_limits_resolve(&identity->limits, error);
    if (status != PQ_OK)
        return status;
    identity->index_size = map_index_size(&identity->limits);
    identity->check = identity_check(identity);
    queue->fd = open(dirname(folder), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (queue->fd < 0 && errno == EOPNOTSUPP)
        return error_set(error, PQ_INVALID,
                         "cannot create the queue %s on this file system: use a local one, such as "
                         "ext4, XFS or tmpfs, not a network file system",
                         queue->path);
    if (queue->fd < 0)
        return error_system(error, "cannot create the queue %s", queue->path);
    if ((status = file_system_check(queue->fd, queue->path, &queue->in_memory, error)) != PQ_OK ||
        (status = allocate(queue, layout_of(identity).end, error)) != PQ_OK)
        return status;
    if (!pwrite_all(queue->fd, identity, sizeof *identity, 0))
        return error_system(error, "cannot write the queue %s", queue->path);
    return handle_map(queue, error);
}

pq_status blank_new(const char *path, const pq_limits *limits, const file_identity *heir_of,
                    pq **made, pq_error *error)
{
    file_identity identity = {.format = QUEUE_FORMAT, .created = clock_wall()};
    memcpy(identity.magic, QUEUE_MAGIC, sizeof identity.magic);
    if (heir_of)
        identity = *heir_of;
    else if (getrandom(identity.id, sizeof identity.id, 0) != sizeof identity.id)
        return error_system(error, "cannot choose an id for the queue %s", path);
    identity.limits = limits ? *limits : (pq_limits){0};
    pq *queue;
    pq_status status = handle_new(path, NULL, &queue, error);
    if (status != PQ_OK)
        return status;
    if ((status = lay_out(queue, &identity, error)) != PQ_OK) {
        handle_free(queue);
        return status;
    }
    if (queue->in_memory) /* huge pages, if there are any, spare every process its page faults */
        madvise(queue->map, queue->layout.end, MADV_COLLAPSE);
    queue->index->version = RUNTIME_VERSION;
    space_give(queue, (extent){0, space_size(queue)});
    *made = queue;
    return PQ_OK;
}

static bool give_name(const pq *queue, const char *name)
{
    char own[64];
    snprintf(own, sizeof own, "/proc/self/fd/%d", queue->fd);
    return linkat(AT_FDCWD, own, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool take_place(const pq *queue, const struct stat *replaced)
{
    char name[PATH_MAX + 32];
    snprintf(name, sizeof name, "%s.new-%016" PRIx64, queue->path, queue->seed);
    /* Only root can give a file away; anyone else who replaces a queue becomes its owner. */
    if (fchown(queue->fd, replaced->st_uid, replaced->st_gid) != 0 && errno != EPERM)
        return false;
    unlink(name);
    return fchmod(queue->fd, replaced->st_mode & 0777) == 0 && give_name(queue, name) &&
           rename(name, queue->path) == 0;
}

pq_status blank_publish(pq *queue, const struct stat *replaced, pq_error *error)
{
    queue->marks->seal = handle_seal(queue);
    queue->marks->dirty = false;
    if (fsync(queue->fd) == 0 &&
        (replaced ? take_place(queue, replaced) : give_name(queue, queue->path)) &&
        sync_parent(queue->path))
        return PQ_OK;
    if (errno == EEXIST)
        return error_set(error, PQ_EXISTS, "%s exists already", queue->path);
    return error_system(error, "cannot create the queue %s", queue->path);
}
