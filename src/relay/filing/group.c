#include "relay/filing/group.h"

#include "base/alloc.h"
#include "base/file_system.h"
#include "base/io.h"
#include "base/text.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

group_name group_temporary_prefix(uint64_t owner)
{
    group_name name;
    snprintf(name.text, sizeof name.text, TEMPORARY_PREFIX "%08" PRIx32 "-", (uint32_t)owner);
    return name;
}

group_name group_temporary_name(uint64_t owner, uint64_t temporary)
{
    group_name name = group_temporary_prefix(owner);
    hex_encode(name.text + strlen(name.text), &temporary, sizeof temporary);
    return name;
}

group_name group_rejected_path(const uint8_t *signature)
{
    group_name name;
    hex_encode(stpcpy(name.text, REJECTED_FOLDER "/"), signature, PQ_SIGNATURE_SIZE);
    return name;
}

static bool is_text(const char *text, const char *bytes, size_t length)
{
    return strncmp(text, bytes, length) == 0 && !text[length];
}

const group_folder *group_folder_for(group *files, const char *path, folder_maker *may_make,
                                     void *context)
{
    size_t length = path_folder_length(path);
    for (size_t i = files->folder_count; i-- > 0;)
        if (is_text(files->folders[i].path, path, length))
            return &files->folders[i];
    int fd = safe_path_open(files->directory, path, length, may_make, context);
    if (fd < 0)
        return NULL;
    group_folder *folder = &files->folders[files->folder_count++];
    *folder = (group_folder){must_format("%.*s", (int)length, path), fd, syncfs_is_reliable(fd)};
    return folder;
}

bool group_path_is_impossible(int cause)
{
    return cause == ENOTDIR || cause == EISDIR || cause == ENAMETOOLONG || cause == EINVAL ||
           cause == EILSEQ;
}

bool group_has_path(const group *files, const char *path, size_t length)
{
    for (size_t i = 0; i < files->file_count; i++)
        if (is_text(files->files[i].path, path, length))
            return true;
    return false;
}

bool group_has_temporary(const group *files, uint64_t temporary)
{
    for (size_t i = 0; i < files->file_count; i++)
        if (files->files[i].temporary == temporary)
            return true;
    return false;
}

/* Network file systems may report a failed write only now. */
static bool close_file(group_file *file)
{
    int fd = file->fd;
    file->fd = -1;
    return fd < 0 || close(fd) == 0;
}

bool group_add(group *files, uint64_t size)
{
    group_file *file = &files->files[files->file_count];
    if (files->file_count >= GROUP_FEW && file->folder->has_syncfs && !close_file(file))
        return false;
    files->open_count += file->fd >= 0;
    files->file_count++;
    files->bytes += size;
    return true;
}

static bool is_left_to_syncfs(const group *files, const group_folder *folder)
{
    return files->file_count > GROUP_FEW && folder->has_syncfs;
}

static bool sync_file_systems(const group *files)
{
    dev_t devices[GROUP_FOLDERS + 1];
    size_t count = 0;
    for (size_t i = 0; i < files->folder_count; i++) {
        struct stat status;
        if (!is_left_to_syncfs(files, &files->folders[i]))
            continue;
        if (fstat(files->folders[i].fd, &status) != 0)
            return false;
        size_t at = 0;
        for (devices[count] = status.st_dev; devices[at] != status.st_dev;)
            at++;
        if (at == count && syncfs(files->folders[i].fd) != 0)
            return false;
        count += at == count;
    }
    return true;
}

static bool sync_contents(group *files)
{
    group_file *end = files->files + files->file_count;
    if (files->open_count > GROUP_FEW) /* all are started before any is waited for */
        for (group_file *file = files->files; file < end; file++)
            if (!is_left_to_syncfs(files, file->folder))
                sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    for (group_file *file = files->files; file < end; file++)
        if ((!is_left_to_syncfs(files, file->folder) && fsync(file->fd) != 0) || !close_file(file))
            return false;
    return sync_file_systems(files);
}

/* Those above it may be new as well, made by this process or by one that was killed. */
static bool sync_folder_and_parents(const group_folder *folder)
{
    if (!sync_folder(folder->fd))
        return false;
    int fd = folder->fd;
    bool synced = true;
    for (const char *rest = folder->path; synced && *rest; rest = strchrnul(rest + 1, '/')) {
        int parent = openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd != folder->fd)
            close(fd);
        fd = parent;
        synced = fd >= 0 && sync_folder(fd);
    }
    if (fd >= 0 && fd != folder->fd)
        close(fd);
    return synced;
}

static bool sync_names(const group *files)
{
    for (size_t i = 0; i < files->folder_count; i++)
        if (!is_left_to_syncfs(files, &files->folders[i]) &&
            !sync_folder_and_parents(&files->folders[i]))
            return false;
    return sync_file_systems(files);
}

static mode_t always(void *context, const char *path, size_t length)
{
    (void)context, (void)path, (void)length;
    return 0777;
}

static bool give_name(group *files, group_file *file, const char *temporary)
{
    if (renameat(file->folder->fd, temporary, file->folder->fd, path_name(file->path)) == 0) {
        file->state = strncmp(file->path, REJECTED_FOLDER "/", sizeof REJECTED_FOLDER) == 0
                          ? FILE_REJECTED
                          : FILE_FILED;
        return true;
    }
    int cause = errno;
    if (!group_path_is_impossible(cause))
        return false;
    group_name path = group_rejected_path(file->signature);
    const group_folder *rejects = group_folder_for(files, path.text, always, NULL);
    if (!rejects || renameat(file->folder->fd, temporary, rejects->fd, path_name(path.text)) != 0)
        return false;
    log_warn("\"%s\" cannot be a file in %s (%s): filed as %s", file->path, files->directory,
             strerror(cause), path.text);
    file->state = FILE_REJECTED;
    return true;
}

pq_status group_publish(group *files, uint64_t owner, pq_error *error)
{
    if (!sync_contents(files))
        return error_system(error, "cannot sync the files in %s", files->directory);
    for (group_file *file = files->files; file < files->files + files->file_count; file++)
        if (!give_name(files, file, group_temporary_name(owner, file->temporary).text))
            return error_system(error, "cannot file %s/%s", files->directory, file->path);
    if (!sync_names(files))
        return error_system(error, "cannot sync the folders in %s", files->directory);
    return PQ_OK;
}

void group_clear(group *files, uint64_t owner)
{
    for (group_file *file = files->files; file < files->files + files->file_count; file++) {
        if (file->fd >= 0)
            close(file->fd);
        if (file->state == FILE_WRITTEN)
            unlinkat(file->folder->fd, group_temporary_name(owner, file->temporary).text, 0);
        free(file->path);
    }
    for (size_t i = 0; i < files->folder_count; i++) {
        close(files->folders[i].fd);
        free(files->folders[i].path);
    }
    files->file_count = files->folder_count = files->open_count = 0;
    files->bytes = 0;
    files->has_private = false;
}
