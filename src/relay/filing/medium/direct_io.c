#include "relay/filing/medium/direct_io.h"

#include "base/bytes.h"
#include "base/io.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>

/* Each write waits for the disk, so it must be long enough to hide a seek. */
#define RUN (4 * MIB)
#define ALIGNMENT (64 * KIB) /* no block is larger */

bool direct_start(direct *writer, int fd, uint64_t size)
{
    struct statfs system;
    if (size < RUN || fstatfs(fd, &system) != 0 ||
        (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC))
        return false;
    if (!writer->buffer)
        writer->buffer = aligned_alloc(ALIGNMENT, RUN);
    writer->fd = fd;
    writer->used = 0;
    return writer->buffer && fcntl(fd, F_SETFL, O_DIRECT) == 0;
}

bool direct_write(direct *writer, const void *bytes, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MIN(size - done, RUN - writer->used);
        memcpy(writer->buffer + writer->used, (const char *)bytes + done, part);
        writer->used = (writer->used + part) % RUN;
        if (!writer->used && !write_all(writer->fd, writer->buffer, RUN))
            return false;
    }
    return true;
}

bool direct_finish(direct *writer)
{
    size_t aligned = writer->used - writer->used % ALIGNMENT;
    return write_all(writer->fd, writer->buffer, aligned) && fcntl(writer->fd, F_SETFL, 0) == 0 &&
           write_all(writer->fd, writer->buffer + aligned, writer->used - aligned);
}
