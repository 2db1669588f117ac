#include "relay/mirror/partial.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "product/file_state.h"
#include "relay/common/path_template.h"
#include "relay/common/safe_path.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define START TEMPORARY_PREFIX "mirror-"
#define KEPT (7 * DAY)

char *partial_prefix(const char *directory, const char *owner)
{
    return must_format("%s/" START "%08" PRIx32 "-", directory,
                       (uint32_t)checksum_of(owner, strlen(owner)));
}

char *partial_path(const char *prefix, uint64_t fingerprint)
{
    return must_format("%s%016" PRIx64, prefix, fingerprint);
}

/* One with a second name was being filed when a pass died, and must not be written to. */
uint64_t partial_size(const char *prefix, uint64_t fingerprint)
{
    char *path = partial_path(prefix, fingerprint);
    struct stat status;
    bool usable = lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1;
    free(path);
    return usable ? (uint64_t)status.st_size : 0;
}

void partials_expire(const char *prefix)
{
    char *directory = must_format("%.*s/", (int)path_folder_length(prefix), prefix);
    DIR *top = opendir(directory);
    struct stat status;
    for (const struct dirent *entry; top && (entry = readdir(top));)
        if (!strncmp(entry->d_name, START, strlen(START)) &&
            fstatat(dirfd(top), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            clock_wall() - nanoseconds(status.st_mtim) / 1000 > KEPT)
            unlinkat(dirfd(top), entry->d_name, 0);
    if (top)
        closedir(top);
    free(directory);
}
