#include "relay/watch/discover/mounts.h"

#include "base/checksum.h"
#include "relay/common/path.h"

#include <mntent.h>
#include <stdlib.h>
#include <string.h>

uint64_t mounts_below(const char *directory, mount_handler *handle, void *context)
{
    char *top = realpath(directory, NULL);
    FILE *table = top ? setmntent("/proc/self/mounts", "re") : NULL;
    uint64_t sum = 0;
    for (const struct mntent *mount; table && (mount = getmntent(table));) {
        const char *path = path_below(top, mount->mnt_dir);
        if (!path || !*path)
            continue;
        sum = checksum_seeded(path, strlen(path), sum);
        sum = checksum_seeded(mount->mnt_fsname, strlen(mount->mnt_fsname), sum);
        if (handle)
            handle(context, path);
    }
    if (table)
        endmntent(table);
    free(top);
    return sum;
}
