#include "relay/filing/group.h"

#include "base/alloc.h"
#include "base/file_system.h"
#include "base/io.h"
#include "relay/filing/medium/object_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    struct stat status = {0}, top;
    bool known = fstat(fd, &status) == 0;
    *folder = (group_folder){
        must_format("%.*s", (int)length, path), fd, status.st_dev, known && syncfs_is_reliable(fd),
        known && stat(files->directory, &top) == 0 && top.st_dev != status.st_dev};
    return folder;
}

bool group_note_fault(group_file *file, int cause)
{
    file->waits = cause == EACCES || cause == EPERM || cause == EROFS || cause == EBUSY;
    if (cause == ENOTDIR)
        file->fault = "a file or link is in its way";
    else if (file->waits || cause == EISDIR || cause == ENAMETOOLONG || cause == EINVAL ||
             cause == EILSEQ || cause == EMLINK)
        file->fault = strerror(cause);
    return file->fault;
}

bool group_has_path(const group *files, const char *path, size_t length)
{
    for (size_t i = 0; i < files->file_count; i++)
        if (is_text(files->files[i].path, path, length))
            return true;
    return false;
}

bool group_has_temporary(const group *files, const char *temporary)
{
    for (size_t i = 0; i < files->file_count; i++)
        if (strcmp(files->files[i].temporary, temporary) == 0)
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

bool group_add(group *files)
{
    group_file *file = &files->files[files->file_count];
    if (files->file_count >= GROUP_FEW && file->folder && file->folder->has_syncfs &&
        !close_file(file))
        return false;
    bool is_in_memory = file->object && object_file_is_small(file);
    files->in_memory += is_in_memory ? file->info.size : 0;
    files->open_count += file->object ? !is_in_memory : file->fd >= 0;
    files->file_count++;
    files->bytes += file->info.size;
    return true;
}

static bool is_left_to_syncfs(const group *files, const group_folder *folder)
{
    return files->file_count > GROUP_FEW && folder->has_syncfs;
}

static bool sync_file_systems(const group *files)
{
    const group_folder *end = files->folders + files->folder_count;
    for (const group_folder *folder = files->folders; folder < end; folder++) {
        const group_folder *first = files->folders;
        while (first->device != folder->device)
            first++;
        if (first == folder && is_left_to_syncfs(files, folder) && syncfs(folder->fd) != 0)
            return false;
    }
    return true;
}

bool group_sync_contents(group *files)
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
bool group_sync_folder_and_parents(const group_folder *folder)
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

bool group_sync_names(const group *files)
{
    for (size_t i = 0; i < files->folder_count; i++)
        if (!is_left_to_syncfs(files, &files->folders[i]) &&
            !group_sync_folder_and_parents(&files->folders[i]))
            return false;
    return sync_file_systems(files);
}

void group_drop_temporary(group_file *file)
{
    if (file->folder)
        unlinkat(file->folder->fd, file->temporary, 0);
    file->folder = NULL;
}

void group_drop(group_file *file)
{
    close_file(file);
    object_file_free(file);
    group_drop_temporary(file);
    free(file->description);
    free(file->conflict);
    free(file->path);
}

void group_clear(group *files)
{
    for (size_t i = 0; i < files->file_count; i++)
        group_drop(&files->files[i]);
    for (size_t i = 0; i < files->folder_count; i++) {
        close(files->folders[i].fd);
        free(files->folders[i].path);
    }
    files->file_count = files->folder_count = files->open_count = 0;
    files->bytes = files->conflicts = files->in_memory = 0;
    files->has_private = false;
}
