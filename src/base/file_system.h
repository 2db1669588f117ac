/* Kinds of file system. */
#pragma once

#include <stdbool.h>
#include <sys/statfs.h>

/* The name of one that other hosts can write to; NULL for any other. */
const char *network_file_system(const struct statfs *system);

/* Whether syncfs() on this descriptor is known to put every file of its file system on the disk,
 * and to report a failed write. Where it is not, fsync() each file and folder. It costs two system
 * calls: ask once for a folder or a device, not for each file. */
bool syncfs_is_reliable(int fd);
