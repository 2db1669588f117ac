#include "relay/filing/assembly/run_folder.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/io.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/s3/journal.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX TEMPORARY_PREFIX "runs-"
#define TRANSIENT_PREFIX PREFIX "tmp-"
#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

char *run_folder_path(const char *directory, const char *owner, bool transient)
{
    return must_format("%s/%s%016" PRIx64, directory, transient ? TRANSIENT_PREFIX : PREFIX,
                       checksum_of(owner, strlen(owner)));
}

bool run_folder_is_named(const char *name)
{
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0;
}

int run_folder_lock(const char *path)
{
    int fd = open(path, OPEN_FOLDER);
    if (fd >= 0)
        flock(fd, LOCK_SH | LOCK_NB);
    return fd;
}

/* The folder itself is among its entries. */
static bool is_ours_and_older(DIR *folder, int64_t age)
{
    time_t limit = (clock_wall() - age) / SECOND;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, "..") != 0 &&
            (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
             status.st_uid != geteuid() || status.st_mtime > limit))
            return false;
    return true;
}

static bool remove_if_abandoned(int parent, const char *name, int64_t age)
{
    int fd = openat(parent, name, OPEN_FOLDER);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        close_quietly(fd);
        return false;
    }
    bool abandoned = flock(fd, LOCK_EX | LOCK_NB) == 0 && is_ours_and_older(folder, age);
    rewinddir(folder);
    for (const struct dirent *entry; abandoned && (entry = readdir(folder));)
        if (fnmatch("*" JOURNAL_SUFFIX, entry->d_name, 0) == 0) /* for upload_sweep() */
            renameat(fd, entry->d_name, parent, entry->d_name);
        else
            unlinkat(fd, entry->d_name, 0);
    closedir(folder);
    return abandoned && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

void run_folder_sweep(const char *directory, int64_t keep)
{
    DIR *all = opendir(directory);
    if (!all)
        return;
    for (const struct dirent *entry; (entry = readdir(all));) {
        const char *name = entry->d_name;
        bool transient = strncmp(name, TRANSIENT_PREFIX, strlen(TRANSIENT_PREFIX)) == 0;
        if (run_folder_is_named(name) &&
            remove_if_abandoned(dirfd(all), name, transient ? MINUTE : keep))
            log_info("removed %s/%s: nothing will finish the files in it", directory, name);
    }
    closedir(all);
}
