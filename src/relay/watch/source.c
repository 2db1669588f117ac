#include "relay/watch/source.h"

#include "base/alloc.h"
#include "relay/beneath.h"
#include "relay/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int source_folder(source *from, const char *path)
{
    size_t length = beneath_folder_length(path);
    if (from->folder && strncmp(from->folder, path, length) == 0 && !from->folder[length])
        return from->folder_fd;
    source_rest(from);
    from->folder_fd =
        beneath_open_source(from->options->directory, path, length, &from->folder_privacy);
    if (from->folder_fd >= 0)
        from->folder = must_format("%.*s", (int)length, path);
    return from->folder_fd;
}

void source_rest(source *from)
{
    if (from->folder)
        close(from->folder_fd);
    free(from->folder);
    from->folder = NULL;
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

/* A read lease is refused while there is a writer. One who comes in the moment that it is held
 * raises SIGIO, which the watcher ignores. */
source_writers source_writers_of(const source *from, int fd)
{
    if (from->remote)
        return WRITERS_UNKNOWN;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITERS_SOME : WRITERS_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return WRITERS_NONE;
}

void source_fault(source *from, const char *path, pending_line line, int cause, const char *reason)
{
    pending_file *file = pending_add(&from->waiting, path, line);
    board_set_error(from->self->row, "cannot take %s/%s: %s", from->options->directory, path,
                    reason);
    if (file->reported == cause)
        return;
    file->reported = cause;
    from->self->row->failures++;
    log_warn("cannot take %s/%s: %s", from->options->directory, path, reason);
}
