#include "pq/file/new_file.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/file_system.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/file/map.h"
#include "pq/index/free_space.h"
#include "pq/inspect.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define NEW ".new-" /* then 16 hex digits */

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

/* A file that is still being made is locked. */
static void remove_leftovers(const char *folder, const char *path)
{
    const char *slash = strrchr(path, '/');
    char start[PATH_MAX];
    size_t length = (size_t)snprintf(start, sizeof start, "%s" NEW, slash ? slash + 1 : path);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (strlen(name) != length + 16 || strncmp(name, start, length) != 0 ||
            strspn(name + length, "0123456789abcdef") != 16)
            continue;
        int fd = openat(dirfd(entries), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(entries), name, 0);
        if (fd >= 0)
            close(fd);
    }
    if (entries)
        closedir(entries);
}

static bool choose_temporary_name(pq *queue, const file_identity *identity)
{
    char *name;
    if (asprintf(&name, "%s" NEW "%016" PRIx64, queue->path, load64(identity->id)) < 0)
        return false;
    queue->temporary_name = name;
    return true;
}

static pq_status create_file(pq *queue, const file_identity *identity, pq_error *error)
{
    char copy[PATH_MAX];
    text_copy(copy, sizeof copy, queue->path);
    const char *folder = dirname(copy);
    remove_leftovers(folder, queue->path);
    queue->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, OWN_FILE_MODE);
    if (queue->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        struct statfs system;
        if (statfs(folder, &system) == 0 && system.f_type == FUSE_SUPER_MAGIC)
            return error_set(error, PQ_INVALID,
                             "cannot create the queue %s on this FUSE file system, which may not "
                             "share a mapped file safely: use a local one, such as ext4 or XFS",
                             queue->path);
        if (choose_temporary_name(queue, identity))
            queue->fd =
                open(queue->temporary_name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, OWN_FILE_MODE);
    }
    if (queue->fd < 0)
        return error_system(error, "cannot create the queue %s", queue->path);
    flock(queue->fd, LOCK_EX | LOCK_NB);
    overwrite_in_place(queue->fd);
    return PQ_OK;
}

static pq_status lay_out(pq *queue, file_identity *identity, pq_error *error)
{
    pq_status status = pq_limits_resolve(&identity->limits, error);
    if (status != PQ_OK)
        return status;
    identity->index_size = map_index_size(&identity->limits);
    identity->check = identity_check(identity);
    if ((status = create_file(queue, identity, error)) != PQ_OK ||
        (status = file_system_check(queue->fd, queue->path, &queue->in_memory, error)) != PQ_OK ||
        (status = allocate(queue, sections_of(identity).end, error)) != PQ_OK)
        return status;
    if (!pwrite_all(queue->fd, identity, sizeof *identity, 0))
        return error_system(error, "cannot write the queue %s", queue->path);
    return handle_map(queue, error);
}

pq_status new_file_make(const char *path, const pq_limits *limits, const file_identity *replaces,
                        pq **made, pq_error *error)
{
    file_identity identity = {.format = QUEUE_FORMAT_FIRST, .created = clock_wall()};
    memcpy(identity.magic, QUEUE_MAGIC, sizeof identity.magic);
    if (replaces)
        identity = *replaces;
    else
        random_fill(identity.id, sizeof identity.id);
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
        madvise(queue->map, queue->sections.end, MADV_COLLAPSE);
    queue->index->version = RUNTIME_VERSION;
    free_space_give(queue, (extent){0, space_size(queue)});
    *made = queue;
    return PQ_OK;
}

static bool link_unnamed(const pq *queue, const char *name)
{
    char own[64];
    snprintf(own, sizeof own, "/proc/self/fd/%d", queue->fd);
    return linkat(AT_FDCWD, own, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool give_name(const pq *queue)
{
    close_to_others(queue->fd);
    return queue->temporary_name ? link(queue->temporary_name, queue->path) == 0
                                 : link_unnamed(queue, queue->path);
}

/* Only root can give a file away; anyone else who replaces a queue becomes its owner, and keeps its
 * group by being in it. */
static bool inherit_access(int fd, const struct stat *replaced)
{
    if (fchown(fd, replaced->st_uid, replaced->st_gid) != 0 &&
        fchown(fd, (uid_t)-1, replaced->st_gid) != 0 && errno != EPERM && errno != EINVAL)
        return false;
    return fchmod(fd, replaced->st_mode & 0077 ? OWN_FILE_MODE : 0600) == 0;
}

static bool take_place(pq *queue, const struct stat *replaced)
{
    return inherit_access(queue->fd, replaced) &&
           (queue->temporary_name || (choose_temporary_name(queue, &queue->identity) &&
                                      link_unnamed(queue, queue->temporary_name))) &&
           rename(queue->temporary_name, queue->path) == 0;
}

pq_status new_file_publish(pq *queue, const struct stat *replaced, pq_error *error)
{
    queue->marks->seal = handle_seal(queue);
    queue->marks->dirty = false;
    if (fsync(queue->fd) == 0 && (replaced ? take_place(queue, replaced) : give_name(queue)) &&
        sync_parent(queue->path))
        return PQ_OK;
    if (errno == EEXIST)
        return error_set(error, PQ_EXISTS, "%s exists already", queue->path);
    return error_system(error, "cannot create the queue %s", queue->path);
}
