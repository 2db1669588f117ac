#include "pq/file/blocks.h"

#include "base/error.h"
#include "pq/file/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#define ZFS_MAGIC 0x2fc12fc1
#define STEP (4 * MIB) /* XFS wants room for all of a request, even what the file has already */
enum { EXTENTS = 64 };

/* False only if there is no room: not every file system can do this. */
static bool allocate(int fd, int how, uint64_t start, uint64_t end)
{
    while (start < end)
        if (fallocate(fd, how, (off_t)start, (off_t)MIN(end - start, STEP)) == 0)
            start += STEP;
        else if (errno != EINTR)
            return errno != ENOSPC && errno != EDQUOT;
    return true;
}

static bool unshare_extents(int fd, uint64_t size)
{
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS * sizeof(struct fiemap_extent)];
    } found = {0};
    for (uint64_t at = 0; at < size;) {
        found.map =
            (struct fiemap){.fm_start = at, .fm_length = size - at, .fm_extent_count = EXTENTS};
        if (ioctl(fd, FS_IOC_FIEMAP, &found) != 0 || !found.map.fm_mapped_extents)
            break;
        for (uint32_t i = 0; i < found.map.fm_mapped_extents; i++) {
            const struct fiemap_extent *run = &found.map.fm_extents[i];
            at = MIN(run->fe_logical + run->fe_length, size);
            if (run->fe_flags & FIEMAP_EXTENT_SHARED &&
                !allocate(fd, FALLOC_FL_UNSHARE_RANGE, run->fe_logical, at))
                return false;
        }
    }
    return true;
}

/* ZFS reserves nothing, so its files always seem to have holes. Only XFS can unshare. */
pq_status blocks_claim(const pq *queue, pq_error *error)
{
    struct stat file;
    struct statfs system;
    if (fstat(queue->fd, &file) != 0 || fstatfs(queue->fd, &system) != 0)
        return error_system(error, "cannot examine the queue %s", queue->path);
    uint64_t size = queue->sections.end;
    bool has_holes = (uint64_t)file.st_blocks < size / S_BLKSIZE && system.f_type != ZFS_MAGIC;
    if ((has_holes && !allocate(queue->fd, 0, 0, size)) ||
        (system.f_type == XFS_SUPER_MAGIC && !unshare_extents(queue->fd, size)))
        return error_system(error,
                            "the queue %s has holes or shares blocks with a copy, and its disk is "
                            "too full to give it its own: make room",
                            queue->path);
    return PQ_OK;
}
