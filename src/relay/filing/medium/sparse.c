#include "relay/filing/medium/sparse.h"

#include "base/bytes.h"
#include "base/io.h"

#define BLOCK (4 * KIB)

bool sparse_write(int fd, const char *bytes, size_t size, uint64_t offset)
{
    static const char zeros[BLOCK];
    size_t start = 0; /* of the data that is still to be written */
    for (size_t at = 0, part; at < size; at += part) {
        part = MIN(size - at, BLOCK - (offset + at) % BLOCK);
        if (memcmp(bytes + at, zeros, part) != 0)
            continue;
        if (!pwrite_all(fd, bytes + start, at - start, offset + start))
            return false;
        start = at + part;
    }
    return pwrite_all(fd, bytes + start, size - start, offset + start);
}
