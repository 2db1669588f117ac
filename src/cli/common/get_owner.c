#include "cli/common/get_owner.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "relay/filing/assembly/assembler.h"
#include "relay/filing/filer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A note's name is this and a pid. Another host's locks may not be seen here. */
static char *note_prefix(void)
{
    struct utsname host;
    uname(&host);
    return must_format("user.pqrelay.get.%s:", host.nodename);
}

static char *own_note(void)
{
    char *prefix = note_prefix(), *note = must_format("%s%d", prefix, getpid());
    free(prefix);
    return note;
}

/* A living `get` has a lock on the folder's byte at its pid. */
static struct flock lock_for(long pid, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = pid, .l_len = 1};
}

static void sweep_if_dead(const char *directory, int fd, const char *note, long pid)
{
    struct flock lock = lock_for(pid, F_WRLCK);
    char owner[2 * PATH_MAX] = "";
    filer *files;
    if (fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK ||
        fgetxattr(fd, note, owner, sizeof owner - 1) <= 0 ||
        filer_open(&(filer_options){.directory = directory, .owner = owner}, &files, NULL) != PQ_OK)
        return;
    filer_sweep(files);
    filer_close(files);
    assembler_free(assembler_new(
        &(assembler_options){.directory = directory, .owner = owner, .transient = true}));
    fremovexattr(fd, note);
}

static void sweep_the_dead(const char *directory, int fd)
{
    char *prefix = note_prefix(), *names = must_alloc(XATTR_LIST_MAX, 1);
    ssize_t size = flistxattr(fd, names, XATTR_LIST_MAX);
    for (const char *name = names; name - names < size; name += strlen(name) + 1)
        if (!strncmp(name, prefix, strlen(prefix)))
            sweep_if_dead(directory, fd, name, strtol(name + strlen(prefix), NULL, 10));
    free(names);
    free(prefix);
}

char *get_owner_begin(const char *directory, int fd, const char *upstream)
{
    char *real = realpath(directory, NULL), *note = own_note();
    bool first = real && flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (first)
        sweep_the_dead(directory, fd);
    char *owner = first ? must_format("get %s %s", upstream, real)
                        : must_format("get %d %" PRId64, getpid(), clock_wall());
    struct flock living = lock_for(getpid(), F_RDLCK);
    if (fcntl(fd, F_OFD_SETLK, &living) == 0)
        fsetxattr(fd, note, owner, strlen(owner), 0);
    free(note);
    free(real);
    return owner;
}

void get_owner_end(int fd)
{
    char *note = own_note();
    fremovexattr(fd, note);
    free(note);
}
