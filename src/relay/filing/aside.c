#include "relay/filing/aside.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/io.h"
#include "base/text.h"
#include "product/file_state.h"
#include "relay/common/path_template.h"
#include "relay/filing/medium/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 65536 };

static int open_to_read(file_at file)
{
    return openat(file.folder, file.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

bool aside_same_bytes(file_at kept, file_at other)
{
    int a = open_to_read(kept), b = open_to_read(other);
    char ours[BLOCK], theirs[BLOCK];
    bool same = a >= 0 && b >= 0;
    for (ssize_t size = BLOCK; same && size == BLOCK;)
        same = (size = read_full(a, ours, BLOCK)) >= 0 && read_full(b, theirs, BLOCK) == size &&
               memcmp(ours, theirs, (size_t)size) == 0;
    same = same && fsync(a) == 0;
    close_quietly(a);
    close_quietly(b);
    return same;
}

bool aside_is_as_filed(const struct stat *status, const catalogue_row *row)
{
    return (uint64_t)status->st_size == row->info.size &&
           nanoseconds(status->st_mtim) == row->mtime;
}

catalogue_row aside_describe_unread(const char *path, const struct stat *status)
{
    catalogue_row row = {.mtime = nanoseconds(status->st_mtim)};
    row.info = (pq_info){.id = path + strlen(path) - strnlen(path, PQ_ID_MAX),
                         .feed = "",
                         .origin = "",
                         .attributes = "",
                         .size = (uint64_t)status->st_size,
                         .created = row.mtime / 1000,
                         .version = row.mtime / 1000,
                         .signing = PQ_SIGN_GIVEN};
    return row;
}

catalogue_row aside_describe(file_at file, const char *path, const struct stat *status)
{
    catalogue_row row = aside_describe_unread(path, status);
    shelf_file content = {.status = *status, .fd = open_to_read(file)};
    shelf_hash(&content, &row.info, NULL, NULL);
    shelf_close(&content);
    return row;
}

static bool copy_content(int from, int to)
{
    struct stat status;
    char bytes[BLOCK];
    ssize_t size;
    while ((size = read_full(from, bytes, BLOCK)) > 0)
        if (!write_all(to, bytes, (size_t)size))
            return false;
    if (size < 0 || fstat(from, &status) != 0)
        return false;
    fchmod(to, status.st_mode & 0777);
    futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
    return fsync(to) == 0;
}

/* A link is refused across mounts, on some file systems, and for some files of other users. */
static bool link_or_copy(file_at from, file_at to, const char *temporary)
{
    if (linkat(from.folder, from.name, to.folder, to.name, 0) == 0)
        return true;
    if (errno == EEXIST)
        return false;
    unlinkat(to.folder, temporary, 0);
    int in = open_to_read(from);
    int out =
        in < 0 ? -1 : openat(to.folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool done = out >= 0 && copy_content(in, out) &&
                renameat(to.folder, temporary, to.folder, to.name) == 0;
    int cause = errno;
    close_quietly(in);
    close_quietly(out);
    if (!done)
        unlinkat(to.folder, temporary, 0);
    errno = cause;
    return done;
}

/* Where other bytes have the wanted name, it gets a number. */
static char *keep_in(int folder, const char *wanted, file_at file, const char *temporary)
{
    for (unsigned number = 0;; number++) {
        char *path = number ? must_format("%s.%u", wanted, number) : must_copy(wanted);
        file_at place = {folder, path_name(path)};
        struct stat status;
        bool taken = fstatat(folder, place.name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (taken ? aside_same_bytes(place, file) : link_or_copy(file, place, temporary))
            return path;
        free(path);
        if (!taken)
            return NULL;
    }
}

/* A folder under .versions is as closed as the one that it stands for. */
static mode_t mode_of_original(void *directory, const char *path, size_t length)
{
    size_t skip = strlen(VERSIONS_FOLDER);
    char *original = must_format("%s%.*s", (char *)directory, (int)(length - skip), path + skip);
    struct stat status;
    bool is_folder = stat(original, &status) == 0 && S_ISDIR(status.st_mode);
    free(original);
    return is_folder ? (status.st_mode & 0777) | S_IRWXU : 0777;
}

char *aside_version_path(const char *path, const pq_info *info)
{
    char time[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){info->version / SECOND}, &parts))
        strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", &parts);
    char *all = must_format("%s %s %" PRIu32 " %s %" PRId64, info->origin, info->feed,
                            info->feed_mask, info->attributes, info->version);
    uint64_t hash = checksum_seeded(all, strlen(all), info->checksum);
    free(all);
    return must_format(VERSIONS_FOLDER "/%s/%s-%08" PRIx32, path, time, (uint32_t)hash);
}

char *aside_keep_version(const char *directory, file_at file, const pq_info *info,
                         const group_file *on_behalf)
{
    char *wanted = aside_version_path(on_behalf->path, info);
    size_t length = path_folder_length(wanted);
    int fd = safe_path_open(directory, wanted, length, mode_of_original, (void *)directory);
    char *path = fd < 0 ? NULL : keep_in(fd, wanted, file, on_behalf->temporary);
    wanted[length] = '\0';
    if (path && !group_sync_folder_and_parents(&(group_folder){.path = wanted, .fd = fd})) {
        free(path);
        path = NULL;
    }
    close_quietly(fd);
    free(wanted);
    return path;
}

static mode_t always(void *context, const char *path, size_t length)
{
    (void)context, (void)path, (void)length;
    return 0777;
}

char *aside_keep_as(group *files, const group_file *file, const char *path)
{
    const group_folder *folder = group_folder_for(files, path, always, NULL);
    return folder ? keep_in(folder->fd, path, (file_at){file->folder->fd, file->temporary},
                            file->temporary)
                  : NULL;
}

static bool remove_from(const char *directory, const char *path, const catalogue_row *row)
{
    int fd = safe_path_open(directory, path, path_folder_length(path), NULL, NULL);
    if (fd < 0)
        return false;
    struct stat status;
    bool may = !row || (fstatat(fd, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                        aside_is_as_filed(&status, row));
    bool removed = may && unlinkat(fd, path_name(path), row ? 0 : AT_REMOVEDIR) == 0;
    close(fd);
    return removed;
}

void aside_remove(const char *directory, const catalogue_row *row)
{
    remove_from(directory, row->path, row);
    char *folder = must_copy(row->path);
    do
        folder[path_folder_length(folder)] = '\0';
    while (*folder && remove_from(directory, folder, NULL));
    free(folder);
}
