#include "relay/rules/context.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { OPEN_FILES_MAX = 1024, SYNC_SINGLY_MAX = 32, DESCRIPTORS_KEPT_BACK = 24 };

#define WAIT_STEP (200 * MILLISECOND)

static size_t spare_descriptors(unsigned children_most)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t taken = DESCRIPTORS_KEPT_BACK + children_most;
    return limit.rlim_cur > taken ? limit.rlim_cur - taken : 0;
}

pq_status context_open(const config_rules *settings, runner_env *env, action_context **made,
                       pq_error *error)
{
    size_t spare = spare_descriptors(settings->children);
    size_t singly = MIN(spare / 8, SYNC_SINGLY_MAX); /* for each of two groups */
    action_context *shared = must_alloc(1, sizeof *shared);
    shared->env = env;
    shared->directory_name = must_copy(settings->directory);
    shared->directory = -1;
    shared->timeout = settings->timeout;
    shared->retry = settings->retry;
    shared->ldm_words = settings->ldm_words;
    shared->syncing = file_sync_new(singly);
    shared->files = outputs_new(MIN(spare - 2 * singly + 1, OPEN_FILES_MAX), shared->syncing);
    shared->running = children_new(settings->children, env);
    pq_status status = children_fd(shared->running) < 0
                           ? error_system(error, "cannot watch for the end of commands")
                           : context_enter(shared, error);
    if (status == PQ_OK)
        *made = shared;
    else
        context_close(shared);
    return status;
}

void context_close(action_context *shared)
{
    outputs_free(shared->files);
    children_free(shared->running);
    file_sync_free(shared->syncing);
    plan_free(&shared->planned);
    close_quietly(shared->directory);
    free(shared->directory_name);
    free(shared);
}

pq_status context_enter(action_context *shared, pq_error *error)
{
    int fd = open(shared->directory_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, PQ_NOT_FOUND,
                         "cannot enter the data directory %s: %s; create or mount it",
                         shared->directory_name, strerror(errno));
    close_quietly(shared->directory);
    shared->directory = fd;
    return PQ_OK;
}

void context_sleep(action_context *shared, int fd, short events, int64_t time)
{
    struct pollfd watched[] = {
        {.fd = fd, .events = events},
        {.fd = children_fd(shared->running), .events = POLLIN},
        {.fd = shared->env->stop_by ? -1 : shared->env->signal_fd, .events = POLLIN},
    };
    poll(watched, COUNT_OF(watched), (int)((time + MILLISECOND - 1) / MILLISECOND));
    children_tend(shared->running);
    runner_listen(shared->env);
}

bool context_must_stop(const action_context *shared)
{
    return shared->env->stop_by && clock_steady() >= shared->env->stop_by;
}

bool context_wait(action_context *shared, int fd, int64_t deadline)
{
    int64_t left = deadline - clock_steady();
    if (left <= 0 || context_must_stop(shared))
        return false;
    if (shared->waiting)
        shared->waiting(shared->context);
    context_sleep(shared, fd, POLLOUT, MIN(left, WAIT_STEP));
    return true;
}

bool context_write(action_context *shared, const int *fd, uint64_t *written)
{
    struct iovec pieces[FRAMING_PIECES];
    int64_t deadline = 0; /* set while nothing is being taken */
    *written = 0;
    framing_rewind(&shared->bytes);
    for (int count = 0; count || (count = framing_next(&shared->bytes, pieces));) {
        ssize_t size = writev(*fd, pieces, count);
        if (size >= 0) {
            *written += (size_t)size;
            count = pieces_consume(pieces, count, (size_t)size);
            deadline = 0;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR)
            return false;
        deadline = deadline ? deadline : clock_steady() + shared->timeout;
        bool in_time = context_wait(shared, *fd, deadline);
        if (!in_time || *fd < 0) {
            errno = in_time ? EPIPE : ETIMEDOUT;
            return false;
        }
    }
    return true;
}
