/* Kinds of file system, and the permissions of the files that a relay keeps. */
#pragma once

#include <stdbool.h>
#include <sys/statfs.h>

/* The name of one that other hosts can write to; NULL for any other. */
const char *network_file_system(const struct statfs *system);

/* Whether syncfs() on this descriptor is known to put every file of its file system on the disk,
 * and to report a failed write. Where it is not, fsync() each file and folder. It costs two system
 * calls: ask once for a folder or a device, not for each file. */
bool syncfs_is_reliable(int fd);

/* The queue and the files beside it hold what private files held. Create each with this mode. */
enum { OWN_FILE_MODE = 0660 };

/* Gives one that mode whatever the umask or an earlier release gave it, unless it is its owner's
 * alone. False, with errno set, if it stays open to others: only its owner can change it. */
bool close_to_others(int fd);

/* Opens one for reading and writing, made and closed to others if need be. -1, with errno set. */
int open_own_file(const char *path, int flags);

/* For a file that is still empty: asks Btrfs to overwrite its blocks in place. */
void overwrite_in_place(int fd);
