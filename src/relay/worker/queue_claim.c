/* See queue_claim.h. The lock belongs to an open file description, since closing any handle would
 * drop a process's own lock. The kernel tells no pid for that kind, so the length is the pid. */
#include "relay/worker/queue_claim.h"

#include "base/clock.h"
#include "pq/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A killed process keeps its locks until the kernel has taken it apart. */
#define PATIENCE (2 * SECOND)

static int claimant_of(int fd)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = PQ_LOCKED_BYTES, .l_len = 1};
    if (fcntl(fd, F_OFD_GETLK, &lock) != 0)
        return -1;
    return lock.l_type == F_UNLCK ? 0 : (int)lock.l_len;
}

static pq_status take(int fd, const char *path, pq_error *error)
{
    int64_t deadline = clock_steady() + PATIENCE;
    struct flock lock = {.l_type = F_WRLCK, .l_start = PQ_LOCKED_BYTES, .l_len = getpid()};
    while (fcntl(fd, F_OFD_SETLK, &lock) != 0) {
        if (errno != EAGAIN && errno != EACCES)
            return error_system(error, "cannot lock the queue %s", path);
        if (clock_steady() >= deadline)
            return queue_refuse_second(path, claimant_of(fd), error);
        usleep(5 * MILLISECOND);
    }
    return PQ_OK;
}

pq_status queue_claim(const char *path, int *fd, pq_error *error)
{
    *fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (*fd < 0 && errno == ENOENT)
        return error_set(error, PQ_NOT_FOUND, "there is no queue %s", path);
    if (*fd < 0)
        return error_system(error, "cannot open the queue %s for reading and writing", path);
    return take(*fd, path, error);
}

int queue_claimant(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    int pid = claimant_of(fd);
    close(fd);
    return pid;
}

pq_status queue_refuse_second(const char *path, int pid, pq_error *error)
{
    return error_set(
        error, PQ_BUSY,
        "a relay is already running on %s (pid %d); stop it, or give this one a queue of its own",
        path, pid);
}
