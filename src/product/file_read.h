/* Reading a file that others may be changing. Each failure is PQ_INVALID, as it concerns that file
 * alone, and has a system_errno: FILE_CHANGED, or why it cannot be read. The caller names the file.
 */
#pragma once

#include "base/error.h"
#include "product/file_state.h"

#include <errno.h>
#include <stddef.h>

enum { FILE_CHANGED = EAGAIN };

pq_status file_fail(int cause, pq_error *error);

/* Exactly these bytes. */
pq_status file_read(int fd, uint64_t offset, void *to, size_t size, pq_error *error);

/* Whether it is still as `before` says. Ask once all of it has been read. */
pq_status file_check(int fd, const struct stat *before, pq_error *error);
