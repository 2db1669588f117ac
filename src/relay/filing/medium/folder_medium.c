/* In a folder a file has a temporary name, and gets others by links and a rename. */
#include "base/alloc.h"
#include "product/description.h"
#include "relay/filing/dot_file.h"
#include "relay/filing/medium/medium.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

static file_at temporary_of(const group_file *file)
{
    return (file_at){file->folder->fd, file->temporary};
}

static file_at place_of(const group_file *file)
{
    return (file_at){file->folder->fd, path_name(file->path)};
}

static group_file *each(const chooser *with, chooser_step *step)
{
    for (size_t i = 0; i < with->files->file_count; i++)
        if (!step(with, &with->files->files[i]))
            return &with->files->files[i];
    return NULL;
}

static bool rename_with(group_file *file, unsigned flags)
{
    file_at to = place_of(file);
    if ((flags ? renameat2(to.folder, file->temporary, to.folder, to.name, flags)
               : renameat(to.folder, file->temporary, to.folder, to.name)) != 0)
        return false;
    file->folder = NULL;
    return true;
}

/* It fails, too, on a file system that lacks RENAME_NOREPLACE. */
static bool claim(const chooser *with, group_file *file)
{
    (void)with;
    bool done = rename_with(file, RENAME_NOREPLACE);
    errno = EEXIST;
    return done;
}

static bool put(const chooser *with, group_file *file, const occupant *old)
{
    (void)with, (void)old;
    return rename_with(file, 0);
}

/* Others who file here must not come between the look at a file and the rename over it. Like scour,
 * this locks the dot file before the catalogue. */
static void take_turn(const chooser *with)
{
    if (*with->turn >= 0)
        return;
    catalogue_commit(with->rows, NULL);
    *with->turn = dot_file_lock(with->files->directory, false);
    catalogue_lock(with->rows);
}

static bool look(const chooser *with, occupant *old, const group_file *file)
{
    take_turn(with);
    if (fstatat(file->folder->fd, path_name(file->path), &old->status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    errno = S_ISDIR(old->status.st_mode) ? EISDIR : ENOTDIR;
    if (!S_ISREG(old->status.st_mode))
        return false;
    old->row = catalogue_at(with->rows, file->path);
    return true;
}

static bool compare(const chooser *with, const group_file *file, const occupant *old, bool *same)
{
    (void)with, (void)old;
    *same = aside_same_bytes(place_of(file), temporary_of(file));
    return true;
}

static bool restate(const chooser *with, group_file *file, occupant *old, const catalogue_row *row,
                    bool follows)
{
    (void)with, (void)row;
    int64_t mode = 0, old_mode = 0, mtime;
    struct stat fresh;
    file_at at = place_of(file);
    if (!follows || fstatat(at.folder, file->temporary, &fresh, 0) != 0)
        return true;
    attribute_number(&old->row->info, "mode", &old_mode);
    if (attribute_number(&file->info, "mode", &mode) && mode != old_mode)
        fchmodat(at.folder, at.name, fresh.st_mode & 0777, 0);
    if (attribute_number(&file->info, "mtime", &mtime) && file->mtime != old->row->mtime &&
        utimensat(at.folder, at.name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, fresh.st_mtim},
                  0) == 0)
        old->status.st_mtim = fresh.st_mtim;
    return true;
}

static bool describe(const chooser *with, const group_file *file, const occupant *old,
                     catalogue_row *row)
{
    (void)with;
    *row = aside_describe(place_of(file), file->path, &old->status);
    return true;
}

static char *keep_version(const chooser *with, group_file *file, const occupant *old,
                          const catalogue_row *row)
{
    const char *directory = with->files->directory;
    if (!old || old->path == file->path)
        return aside_keep_version(directory, old ? place_of(file) : temporary_of(file), &row->info,
                                  file);
    char *from = must_format("%s/%s", directory, old->path);
    char *path = aside_keep_version(directory, (file_at){AT_FDCWD, from}, &row->info, file);
    free(from);
    return path;
}

static char *set_aside(const chooser *with, group_file *file, const char *wanted)
{
    return aside_keep_as(with->files, file, wanted);
}

static void remove_copy(const chooser *with, const catalogue_row *row)
{
    aside_remove(with->files->directory, row);
}

const medium folder_medium = {each,    claim,    look,         put,       compare,
                              restate, describe, keep_version, set_aside, remove_copy};
