#include "relay/rules/actions/outputs.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "product/description.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

enum { BUCKETS = 2048, FUSE_MAGIC = 0x65735546 };

struct outputs {
    LIST_HEAD(bucket, output) by_name[BUCKETS];
    TAILQ_HEAD(, output) by_use;
    size_t count, most;
    file_sync *syncing;
};

static struct bucket *bucket_of(outputs *files, const char *path)
{
    return &files->by_name[checksum_of(path, strlen(path)) % BUCKETS];
}

outputs *outputs_new(size_t most, file_sync *syncing)
{
    outputs *files = must_alloc(1, sizeof *files);
    TAILQ_INIT(&files->by_use);
    files->most = most;
    files->syncing = syncing;
    return files;
}

static void close_unused_since(outputs *files, int64_t time)
{
    for (output *file = TAILQ_FIRST(&files->by_use), *next; file && file->used < time;
         file = next) {
        next = TAILQ_NEXT(file, by_use);
        outputs_close(files, file);
    }
}

void outputs_free(outputs *files)
{
    close_unused_since(files, INT64_MAX);
    free(files);
}

static output *note_use(outputs *files, output *file)
{
    file->used = clock_steady();
    TAILQ_INSERT_TAIL(&files->by_use, file, by_use);
    return file;
}

output *outputs_find(outputs *files, rule_action action, const char *path)
{
    output *file = LIST_FIRST(bucket_of(files, path));
    while (file && (file->action != action || strcmp(file->path, path) != 0))
        file = LIST_NEXT(file, by_name);
    if (!file)
        return NULL;
    TAILQ_REMOVE(&files->by_use, file, by_use);
    return note_use(files, file);
}

/* NFS and FUSE give a deleted file a hidden name while it is open, so it keeps its link. */
static bool deletion_renames(output *file)
{
    struct statfs system;
    if (file->deletion == DELETION_UNKNOWN && fstatfs(file->fd, &system) == 0)
        file->deletion = system.f_type == NFS_SUPER_MAGIC || system.f_type == FUSE_MAGIC
                             ? DELETION_RENAMES
                             : DELETION_UNLINKS;
    return file->deletion == DELETION_RENAMES;
}

bool output_stat(output *file, int directory, struct stat *status)
{
    struct stat named;
    if (fstat(file->fd, status) != 0 || status->st_nlink == 0)
        return false;
    return !deletion_renames(file) ||
           (fstatat(directory, file->path, &named, 0) == 0 && named.st_ino == status->st_ino);
}

output *outputs_add(outputs *files, rule_action action, const char *path, int fd)
{
    if (files->count == files->most)
        outputs_close(files, TAILQ_FIRST(&files->by_use));
    size_t size = strlen(path) + 1;
    output *file = must_alloc(1, sizeof *file + size);
    *file = (output){.fd = fd, .action = action, .path = memcpy(file + 1, path, size)};
    struct bucket *namesakes = bucket_of(files, path);
    LIST_INSERT_HEAD(namesakes, file, by_name);
    files->count++;
    return note_use(files, file);
}

void outputs_close(outputs *files, output *file)
{
    LIST_REMOVE(file, by_name);
    TAILQ_REMOVE(&files->by_use, file, by_use);
    files->count--;
    if (close(file->fd) != 0)
        file_sync_fail(files->syncing, errno);
    free(file);
}

void outputs_close_idle(outputs *files)
{
    close_unused_since(files, clock_steady() - OUTPUT_IDLE_MAX);
}

mode_t source_umask(const pq_info *info)
{
    int64_t mode;
    if (!attribute_number(info, "mode", &mode))
        return 0;
    mode_t denied = ~(mode_t)mode & 066;
    return denied | (denied & 044) >> 2; /* who may not read may not search either */
}
