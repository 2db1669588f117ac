/* A library to preload, which gives the folder $ODD_FOLDER the habits that $ODD_HABITS names:
 * "seconds", times in whole seconds; "nfs", its type, no events, and EAGAIN for every lease;
 * "sendfile", EINVAL; "readdir", ESTALE for as long as a file called .stale is there. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool link_has(const char *link, const char *habit)
{
    const char *habits = getenv("ODD_HABITS"), *folder = getenv("ODD_FOLDER");
    char path[PATH_MAX] = "";
    return habits && folder && strstr(habits, habit) && readlink(link, path, sizeof path - 1) > 0 &&
           strncmp(path, folder, strlen(folder)) == 0;
}

static bool has(int fd, const char *habit)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return link_has(link, habit);
}

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

static int adjust(int result, int fd, struct stat *status)
{
    if (result == 0 && has(fd, "seconds"))
        status->st_mtim.tv_nsec = status->st_ctim.tv_nsec = 0;
    if (result == 0 && has(fd, "nfs"))
        status->st_dev++;
    return result;
}

int fstat(int fd, struct stat *buf)
{
    return adjust(REAL(fstat)(fd, buf), fd, buf);
}

int fstatat(int fd, const char *file, struct stat *buf, int flag)
{
    return adjust(REAL(fstatat)(fd, file, buf, flag), fd, buf);
}

int fstatfs(int fildes, struct statfs *buf)
{
    int result = REAL(fstatfs)(fildes, buf);
    if (result == 0 && has(fildes, "nfs"))
        buf->f_type = NFS_SUPER_MAGIC;
    return result;
}

int fcntl(int fd, int cmd, ...)
{
    va_list arguments;
    va_start(arguments, cmd);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return cmd == F_SETLEASE && has(fd, "nfs") ? refuse(EAGAIN) : REAL(fcntl)(fd, cmd, argument);
}

int inotify_add_watch(int fd, const char *name, uint32_t mask)
{
    return REAL(inotify_add_watch)(fd, name, link_has(name, "nfs") ? IN_MOVE_SELF : mask);
}

ssize_t sendfile(int out_fd, int in_fd, off_t *offset, size_t count)
{
    return has(in_fd, "sendfile") ? refuse(EINVAL) : REAL(sendfile)(out_fd, in_fd, offset, count);
}

struct dirent *readdir(DIR *dirp)
{
    int before = errno;
    bool stale = has(dirfd(dirp), "readdir") && faccessat(dirfd(dirp), ".stale", F_OK, 0) == 0;
    errno = stale ? ESTALE : before;
    return stale ? NULL : REAL(readdir)(dirp);
}
