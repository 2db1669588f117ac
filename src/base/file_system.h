/* Kinds of file system. */
#pragma once

#include <sys/statfs.h>

/* The name of one that other hosts can write to; NULL for any other. */
const char *network_file_system(const struct statfs *system);
