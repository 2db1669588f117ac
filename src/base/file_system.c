#include "base/file_system.h"

#include "base/bytes.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

const char *network_file_system(const struct statfs *system)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } kinds[] = {
        {0x00006969, "NFS"},    {0x0000517b, "SMB"},  {0xff534d42, "CIFS"},   {0xfe534d42, "SMB2"},
        {0x01021997, "9P"},     {0x00c36400, "Ceph"}, {0x0bd00bd0, "Lustre"}, {0x47504653, "GPFS"},
        {0x19830326, "BeeGFS"}, {0x01161970, "GFS2"}, {0x7461636f, "OCFS2"},  {0x6b414653, "AFS"},
        {0x5346414f, "AFS"},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)system->f_type == kinds[i].magic)
            return kinds[i].name;
    return NULL;
}

/* Others may sync nothing (FUSE, Lustre, ZFS), or keep a failure to themselves (overlayfs), as
 * every one did before Linux 5.8. */
bool syncfs_is_reliable(int fd)
{
    struct statfs system;
    struct utsname kernel;
    if (fstatfs(fd, &system) != 0 || uname(&kernel) != 0)
        return false;
    uint32_t kind = (uint32_t)system.f_type;
    return kind == TMPFS_MAGIC ||
           ((kind == EXT4_SUPER_MAGIC || kind == XFS_SUPER_MAGIC || kind == BTRFS_SUPER_MAGIC) &&
            strverscmp(kernel.release, "5.8") >= 0);
}

bool close_to_others(int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return false;
    mode_t mode = file.st_mode & 0777;
    return mode == OWN_FILE_MODE || !(mode & 0077) || fchmod(fd, OWN_FILE_MODE) == 0 ||
           !(mode & S_IRWXO);
}

int open_own_file(const char *path, int flags)
{
    int fd = open(path, flags | O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, OWN_FILE_MODE);
    if (fd >= 0)
        close_to_others(fd);
    return fd;
}

void overwrite_in_place(int fd)
{
    int flags;
    if (ioctl(fd, FS_IOC_GETFLAGS, &flags) == 0)
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL}); /* the others refuse it */
}
