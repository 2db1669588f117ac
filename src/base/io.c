#include "base/io.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An offset of -1 means the descriptor's own. */
static bool write_from(int fd, const char *bytes, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = offset < 0 ? write(fd, bytes + done, size - done)
                                   : pwrite(fd, bytes + done, size - done, offset + (off_t)done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    return write_from(fd, bytes, size, -1);
}

bool pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset)
{
    return write_from(fd, bytes, size, (off_t)offset);
}

ssize_t read_full(int fd, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = read(fd, (char *)bytes + done, size - done);
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

void close_quietly(int fd)
{
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
}

bool sync_folder(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP || errno == ENOSYS;
}

FTSENT *fts_read_checked(FTS *tree, int *cut)
{
    errno = 0;
    FTSENT *entry = fts_read(tree);
    /* These come from looking at an entry of the folder, which then has its own report. */
    bool told = errno == ENOENT || errno == EACCES || errno == ENAMETOOLONG;
    *cut = entry && !told && errno != entry->fts_errno ? errno : 0;
    return entry;
}

bool sync_parent(const char *path)
{
    char copy[PATH_MAX];
    text_copy(copy, sizeof copy, path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool synced = sync_folder(fd);
    close_quietly(fd);
    return synced;
}

int io_nameless_file(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    char *name;
    if (fd >= 0 || asprintf(&name, "%s/.pqrelay-XXXXXX", folder) < 0)
        return fd;
    if ((fd = mkostemp(name, O_CLOEXEC)) >= 0)
        unlink(name);
    free(name);
    return fd;
}

char *read_short_file(char *text, size_t capacity, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read_full(fd, text, capacity - 1);
    text[size < 0 ? 0 : size] = '\0';
    if (fd >= 0)
        close(fd);
    return text;
}

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

/* For one that is there already, NFS and automounters may give other errors than EEXIST. */
bool make_folders(int directory, const char *path)
{
    char *folder = strdup(path);
    int failure = folder ? 0 : ENOMEM;
    for (char *slash = folder; !failure && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        failure = mkdirat(directory, folder, 0777) == 0 || errno == EEXIST ? 0 : errno;
        if (failure && faccessat(directory, folder, F_OK, 0) == 0)
            failure = 0;
        *slash = '/';
    }
    free(folder);
    errno = failure;
    return !failure;
}
