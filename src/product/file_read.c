#include "product/file_read.h"

#include <string.h>
#include <unistd.h>

pq_status file_fail(int cause, pq_error *error)
{
    error_fill(error, PQ_INVALID, "%s",
               cause == FILE_CHANGED ? "it changed while it was read" : strerror(cause));
    if (error)
        error->system_errno = cause;
    return PQ_INVALID;
}

pq_status file_read(int fd, uint64_t offset, void *to, size_t size, pq_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)to + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (!count || errno != EINTR)
            return file_fail(count ? errno : FILE_CHANGED, error);
    }
    return PQ_OK;
}

pq_status file_check(int fd, const struct stat *before, pq_error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_ino != before->st_ino)
        return file_fail(FILE_CHANGED, error);
    file_state was = file_state_of(before), now = file_state_of(&status);
    /* Unlinking changes ctime too, but leaves a whole version that will not come again. */
    bool same = status.st_nlink ? file_states_equal(&was, &now) : file_states_alike(&was, &now);
    return same ? PQ_OK : file_fail(FILE_CHANGED, error);
}
