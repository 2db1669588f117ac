/* Writes a large file past the page cache. It must reach the disk at once anyway, this takes a
 * fraction of the processor time, and the queue's pages are not pushed out of memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct direct {
    int fd;
    char *buffer; /* kept from file to file; the owner frees it */
    size_t used;
} direct;

/* False, with the empty file left as it is, if it is small or its file system is not known to do
 * this well. */
bool direct_start(direct *writer, int fd, uint64_t size);

/* On failure, errno is set. */
bool direct_write(direct *writer, const void *bytes, size_t size);
bool direct_finish(direct *writer);
