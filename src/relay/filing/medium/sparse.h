/* Writes a file that had holes at its source. They travel as zeros. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As pwrite_all(), but blocks of zeros are passed over. The file must be new, and have been given
 * its whole length with ftruncate(). */
bool sparse_write(int fd, const char *bytes, size_t size, uint64_t offset);
