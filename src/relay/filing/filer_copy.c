#include "relay/filing/filer_state.h"

#include "base/bytes.h"
#include "relay/filing/medium/shelf.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Gives a file the group, access list and mode that its folder has given a new one. */
static bool make_alike(int fd, int model)
{
    static const char list_name[] = "system.posix_acl_access";
    char list[XATTR_SIZE_MAX];
    struct stat wanted, has;
    if (fstat(model, &wanted) != 0 || fstat(fd, &has) != 0 || has.st_dev != wanted.st_dev ||
        (has.st_gid != wanted.st_gid && fchown(fd, (uid_t)-1, wanted.st_gid) != 0))
        return false;
    ssize_t size = fgetxattr(model, list_name, list, sizeof list);
    if (size <= 0)
        fremovexattr(fd, list_name);
    return (size <= 0 || fsetxattr(fd, list_name, list, (size_t)size, 0) == 0) &&
           fchmod(fd, wanted.st_mode & 0777) == 0;
}

/* Puts the file at `path`, which is open as `fd`, in the place of the empty temporary one. */
static bool link_temporary(group_file *file, const char *path, int fd)
{
    char name[sizeof file->temporary + 1];
    int folder = file->folder->fd;
    snprintf(name, sizeof name, "%s+", file->temporary);
    unlinkat(folder, name, 0);
    bool done = linkat(AT_FDCWD, path, folder, name, 0) == 0 && make_alike(fd, file->fd) &&
                renameat(folder, name, folder, file->temporary) == 0;
    if (!done)
        unlinkat(folder, name, 0);
    return done;
}

static pq_status copy_from(filer *files, shelf_file *from, int cause, pq_error *error)
{
    char bytes[64 * KIB];
    pq_status status = PQ_OK;
    uint64_t size = (uint64_t)from->status.st_size;
    for (uint64_t at = 0, step; !cause && status == PQ_OK && at < size; at += step) {
        step = MIN(size - at, sizeof bytes);
        if (!(cause = shelf_read(from, at, bytes, step)))
            status = filer_write(files, bytes, step, error);
    }
    if (!cause)
        return status == PQ_OK ? filer_end(files, error) : status;
    return filer_drop(files,
                      error_set(error, PQ_SYSTEM, "cannot read the copy of %s: %s",
                                files->now.file->info.id,
                                shelf_explain((shelf){.remote = from->remote}, cause).message));
}

pq_status filer_copy(filer *files, const char *path, pq_error *error)
{
    shelf_file from;
    int cause = shelf_open((shelf){files->options.directory, files->options.remote}, path, &from);
    pq_status status = copy_from(files, &from, cause, error);
    shelf_close(&from);
    return status;
}

pq_status filer_adopt(filer *files, const pq_info *info, const char *path, pq_error *error)
{
    if (files->options.remote) {
        pq_status status = filer_begin_run(files, info, path, error);
        return status == PQ_OK ? filer_add_to_group(files, error) : status;
    }
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, "cannot read %s", path);
    pq_status status = filer_begin(files, info, error);
    group_file *file = files->now.file;
    if (status == PQ_OK && !filer_needs_sha256(files) && link_temporary(file, path, fd)) {
        close(file->fd);
        file->fd = fd;
        files->now.is_direct = false;
        return filer_add_to_group(files, error);
    }
    shelf_file from = {.fd = fd};
    if (status == PQ_OK)
        status = copy_from(files, &from, fstat(fd, &from.status) == 0 ? 0 : errno, error);
    close(fd);
    return status;
}
