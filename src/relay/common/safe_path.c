#include "relay/common/safe_path.h"
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FOLDER = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

/* Opens path[start..end) in `parent`. */
static int descend(int parent, const char *path, size_t start, size_t end, folder_maker *may_make,
                   void *context)
{
    char name[NAME_MAX + 1];
    if (end - start > NAME_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    *(char *)mempcpy(name, path + start, end - start) = '\0';
    int fd = openat(parent, name, FOLDER | O_NOFOLLOW);
    if (fd >= 0 || errno != ENOENT || !may_make)
        return fd;
    mode_t mode = may_make(context, path, end);
    if (!mode)
        errno = ENOTDIR;
    else if (mkdirat(parent, name, mode) == 0 || errno == EEXIST)
        return openat(parent, name, FOLDER | O_NOFOLLOW);
    return -1;
}

int safe_path_open(const char *top, const char *path, size_t length, folder_maker *may_make,
                   void *context)
{
    int fd = open(top, FOLDER);
    for (size_t start = 0; fd >= 0 && start < length;) {
        size_t end = start + strcspn(path + start, "/");
        int parent = fd;
        fd = descend(parent, path, start, end, may_make, context);
        close_quietly(parent);
        start = end + 1;
    }
    return fd;
}

size_t path_folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
