/* Preloaded, it makes a folder named "data" look like NFS, and lists each sync in $TEST_SYNCS.
 * Closing a file named "over-quota" fails. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *path_of(int fd, char path[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = '\0';
    return path;
}

/* TSan must not see this descriptor: it does not see openat(), and would take the next file with
 * its number for this one. */
static int note(const char *what)
{
    const char *list = getenv("TEST_SYNCS");
    int fd = openat(AT_FDCWD, list ? list : "", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    dprintf(fd, "%s\n", what);
    return (int)syscall(SYS_close, fd);
}

int fstatfs(int fildes, struct statfs *buf)
{
    char path[PATH_MAX];
    int result = (int)syscall(SYS_fstatfs, fildes, buf);
    if (strstr(path_of(fildes, path), "/data"))
        buf->f_type = NFS_SUPER_MAGIC;
    return result;
}

int fstatfs64(int fildes, struct statfs64 *buf)
{
    return fstatfs(fildes, (struct statfs *)buf);
}

int fsync(int fd)
{
    char path[PATH_MAX];
    return note(path_of(fd, path));
}

int syncfs(int fd)
{
    (void)fd;
    return 0;
}

void sync(void)
{
    note("everything");
}

int close(int fd)
{
    char path[PATH_MAX];
    int fails = strstr(path_of(fd, path), "/over-quota") != NULL;
    int result = (int)syscall(SYS_close, fd);
    if (fails)
        errno = EDQUOT;
    return fails ? -1 : result;
}
