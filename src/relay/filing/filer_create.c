#include "relay/filing/filer_state.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/common/set_list.h"
#include "relay/filing/medium/object_file.h"
#include "relay/s3/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ROOM_SPARE (64 * KIB) /* for a file's own records */

/* A file that is still on its way has first claim to its name. */
static mode_t mode_for_folder(void *context, const char *path, size_t length)
{
    const filer *files = context;
    if (group_has_path(&files->groups[0], path, length) ||
        group_has_path(&files->groups[1], path, length))
        return 0;
    int64_t depth = 0;
    for (const char *rest = path + length; *rest; rest++)
        depth += *rest == '/';
    return S_IRWXU | (depth > files->now.group_depth ? S_IRWXG : 0) |
           (depth > files->now.others_depth ? S_IRWXO : 0);
}

static bool is_manifest(const filer *files, const char *path)
{
    const char *own = files->options.manifest
                          ? path_below(files->options.directory, files->options.manifest)
                          : NULL;
    return own && strncmp(path, own, strlen(own)) == 0 &&
           (!path[strlen(own)] || path[strlen(own)] == '/');
}

/* The name follows from the signature, so that a second try replaces what a crash left. An adopted
 * file has none. */
static int create_temporary(filer *files, group_file *file, mode_t mode)
{
    uint64_t number = checksum_of(file->info.signature, sizeof file->info.signature);
    if (!*file->info.origin)
        number = checksum_seeded(file->info.id, strlen(file->info.id), number);
    for (;;) {
        const char *name = file->temporary;
        hex_encode(stpcpy(file->temporary, files->prefix), &number, sizeof number);
        int fd = openat(file->folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        if (group_has_temporary(&files->groups[0], name) ||
            group_has_temporary(&files->groups[1], name))
            number++;
        else if (unlinkat(file->folder->fd, name, 0) != 0)
            return -1;
    }
}

static bool lacks_room(const group_folder *folder, uint64_t size)
{
    struct statvfs disk;
    return folder->is_apart && fstatvfs(folder->fd, &disk) == 0 && disk.f_blocks &&
           disk.f_bavail * disk.f_frsize < size + size / 256 + ROOM_SPARE;
}

/* The top may be on the system's own disk, so files that wait there leave it a tenth. */
static bool top_can_spare(const filer *files, uint64_t size)
{
    struct statvfs disk;
    return statvfs(files->options.directory, &disk) == 0 &&
           disk.f_bavail * disk.f_frsize > size + disk.f_blocks / 10 * disk.f_frsize;
}

static bool create_in(filer *files, group_file *file, const char *path)
{
    file->folder = group_folder_for(files->writing, path, mode_for_folder, files);
    if (!file->folder)
        return false;
    uint64_t size = files->now.is_sparse ? 0 : file->info.size;
    if (lacks_room(file->folder, size) && top_can_spare(files, size)) {
        errno = ENOSPC;
        return false;
    }
    return (file->fd = create_temporary(files, file, files->now.has_mode ? 0600 : 0666)) >= 0;
}

static void note_fault(const filer *files, group_file *file, int cause)
{
    if (!group_note_fault(file, cause) && (cause == ENOSPC || cause == EDQUOT) &&
        (!file->folder || file->folder->is_apart) && top_can_spare(files, file->info.size)) {
        file->fault = strerror(cause);
        file->waits = true;
    }
    errno = cause;
}

static bool has_obstacle(const group_file *file)
{
    struct stat status;
    return fstatat(file->folder->fd, path_name(file->path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           !S_ISREG(status.st_mode);
}

static void find_path(const filer *files, group_file *file)
{
    const filer_options *options = &files->options;
    char path[FILED_PATH_MAX];
    file->fault = path_template_expand(options->layout, &file->info, path);
    if (!file->fault && is_manifest(files, path))
        file->fault = "that name is the manifest's";
    if (!file->fault && options->remote)
        file->fault = bucket_key_fault(options->remote, path);
    file->path = must_copy(file->fault ? "" : path);
}

static pq_status create_object(filer *files, group_file *file, const char *run, pq_error *error)
{
    const filer_options *options = &files->options;
    const current *now = &files->now;
    if (options->in_place_only && file->fault)
        return error_set(error, PQ_BUSY, "%s", file->fault);
    mode_t mode = now->has_mode ? S_IFREG | now->mode : 0;
    file->mtime =
        metadata_fit_time(now->has_mtime ? now->mtime
                                         : (struct timespec){file->info.version / SECOND,
                                                             file->info.version % SECOND * 1000});
    bool may_aim = !files->has_missed && !set_summary_of(&file->info, &(set_summary){0});
    if (run ? object_file_adopt(options, file, mode, run)
            : object_file_begin(options, file, mode, may_aim))
        return PQ_OK;
    return error_system(error, "cannot keep track of uploads beside %s", options->catalogue);
}

/* A file that cannot have its path is written at the top. */
static pq_status create_file(filer *files, group_file *file, pq_error *error)
{
    const filer_options *options = &files->options;
    bool made = !file->fault && create_in(files, file, file->path);
    if (!made && !file->fault)
        note_fault(files, file, errno);
    if (options->in_place_only && (file->fault || (made && has_obstacle(file))))
        return error_set(error, PQ_BUSY, "%s",
                         file->fault ? file->fault : "something is in its way");
    if (made || (file->fault && create_in(files, file, "")))
        return PQ_OK;
    if (!file->folder && access(options->directory, F_OK) != 0)
        return error_system(error, "cannot file in %s", options->directory);
    return error_system(error, "cannot create %s/%s", options->directory, file->path);
}

pq_status filer_create(filer *files, const char *run, pq_error *error)
{
    group_file *file = files->now.file;
    find_path(files, file);
    return files->options.remote ? create_object(files, file, run, error)
                                 : create_file(files, file, error);
}
