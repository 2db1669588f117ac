#include "relay/watch/tree.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/file_system.h"
#include "base/io.h"
#include "relay/common/log.h"
#include "relay/common/path.h"
#include "relay/common/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <unistd.h>

/* Opens the next folder on the way to `path`; the top, if none is open. */
static bool descend(source *from, const char *path)
{
    open_folder *last = from->kept_count ? &from->kept[from->kept_count - 1] : NULL, next = {0};
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    if (last) {
        size_t size = strcspn(path + last->length, "/");
        char *name = from->folder + last->length;
        *(char *)mempcpy(name, path + last->length, size) = '\0';
        next = (open_folder){openat(last->fd, name, flags | O_NOFOLLOW), last->depth + 1,
                             last->length + size + 1, last->inside};
        name[size] = '/';
    } else {
        next.fd = open(from->options->directory, flags);
    }
    if (next.fd < 0)
        return false;
    struct stat status;
    mode_t mode = fstat(next.fd, &status) == 0 ? status.st_mode : 0;
    next.inside = (last ? privacy_of_folder : privacy_of_top)(next.inside, mode);
    if (last && last->depth % SOURCE_KEEP_EVERY)
        close(from->kept[--from->kept_count].fd);
    from->kept[from->kept_count++] = next;
    return true;
}

int source_folder(source *from, const char *path)
{
    size_t length = (size_t)(beneath_name(path) - path);
    if (length > sizeof from->folder) {
        errno = ENAMETOOLONG;
        return -1;
    }
    for (; from->kept_count; close(from->kept[--from->kept_count].fd)) {
        size_t shared = from->kept[from->kept_count - 1].length;
        if (shared <= length && memcmp(from->folder, path, shared) == 0)
            break;
    }
    while (!from->kept_count || from->kept[from->kept_count - 1].length < length)
        if (!descend(from, path))
            return -1;
    from->folder_privacy = from->kept[from->kept_count - 1].inside;
    return from->kept[from->kept_count - 1].fd;
}

void source_rest(source *from)
{
    while (from->kept_count)
        close(from->kept[--from->kept_count].fd);
    from->device_kind = DEVICE_UNKNOWN; /* its number may go to another */
}

bool source_stat(source *from, const char *path, struct stat *status)
{
    int folder = source_folder(from, path);
    return folder >= 0 &&
           fstatat(folder, beneath_name(path), status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
}

int source_open(source *from, const char *path)
{
    int folder = source_folder(from, path);
    if (folder < 0)
        return -1;
    return openat(folder, beneath_name(path),
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool source_is_missing(int cause)
{
    return cause == ENOENT || cause == ENOTDIR;
}

/* One that cannot be asked is trusted least. */
static device_kind device_of(source *from, int fd, const struct stat *status)
{
    struct statfs system;
    if (from->device_kind == DEVICE_UNKNOWN || from->device != status->st_dev)
        from->device_kind = fstatfs(fd, &system) != 0 || network_file_system(&system)
                                ? DEVICE_NETWORK
                            : system.f_type == FUSE_SUPER_MAGIC ? DEVICE_FUSE
                                                                : DEVICE_LOCAL;
    from->device = status->st_dev;
    return from->device_kind;
}

bool source_is_remote(source *from, int fd, const struct stat *status)
{
    return device_of(from, fd, status) != DEVICE_LOCAL;
}

void source_note_folder(source *from, int fd, const char *path)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && !source_is_remote(from, fd, &status))
        return;
    for (size_t i = 0; i < from->remote_count; i++)
        if (!*from->remote_folders[i] || path_below(from->remote_folders[i], path))
            return;
    from->remote_folders =
        (char **)must_resize((void *)from->remote_folders, from->remote_count + 1, sizeof path);
    from->remote_folders[from->remote_count++] = must_copy(path);
}

void source_forget_folders(source *from)
{
    while (from->remote_count)
        free(from->remote_folders[--from->remote_count]);
    free((void *)from->remote_folders);
    from->remote_folders = NULL;
}

/* A read lease is refused while there is a writer; but NFS and SMB refuse it whenever the server
 * has not delegated the file. One who comes in the moment that it is held raises SIGIO, which the
 * watcher ignores. */
source_writers source_writers_of(source *from, int fd, const struct stat *status)
{
    device_kind kind = device_of(from, fd, status);
    if (kind == DEVICE_NETWORK)
        return WRITERS_UNKNOWN;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITERS_SOME : WRITERS_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return kind == DEVICE_LOCAL ? WRITERS_NONE : WRITERS_UNKNOWN;
}

bool source_has_checksum(source *from, int fd, uint64_t expected)
{
    char bytes[64 * KIB];
    checksum *sum = checksum_new();
    ssize_t size = -1;
    while (sum && (size = read_full(fd, bytes, sizeof bytes)) > 0) {
        checksum_add(sum, bytes, (size_t)size);
        from->self->row->busy_since = (uint64_t)clock_steady();
    }
    bool same = size == 0 && checksum_value(sum) == expected;
    checksum_free(sum);
    lseek(fd, 0, SEEK_SET);
    return same;
}

shown_path source_show(const source *from, const char *path)
{
    shown_path out;
    char *whole = must_format("%s/%s", from->options->directory, path);
    size_t length = strlen(whole), half = sizeof out.text / 2 - 2;
    if (length < sizeof out.text)
        memcpy(out.text, whole, length + 1);
    else
        snprintf(out.text, sizeof out.text, "%.*s...%s", (int)half, whole, whole + length - half);
    free(whole);
    return out;
}

void source_fault(source *from, const char *path, pending_line line, int cause, const char *reason)
{
    pending_file *file = pending_add(&from->waiting, path, line);
    free(file->fault);
    file->fault = must_format("cannot take %s: %s", source_show(from, path).text, reason);
    if (line == PENDING_FAULTY || !from->waiting.counts[PENDING_FAULTY])
        board_set_error(from->self->row, "%s", file->fault);
    if (file->reported != cause) {
        file->reported = cause;
        from->self->row->failures++;
        log_warn("%s", file->fault);
    }
    if (from->waiting.counts[line] > SOURCE_FILES_MOST && !file->taken) {
        from->overlooked |= line == PENDING_FAULTY;
        pending_drop(&from->waiting, file);
    }
}
