#include "relay/rules/context.h"

#include "base/alloc.h"
#include "base/bytes.h"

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

pq_status stage_open(const config_rules *settings, rules_host *host, stage **made, pq_error *error)
{
    size_t spare = spare_descriptors(settings->children);
    size_t singly = MIN(spare / 8, SYNC_SINGLY_MAX); /* for each of two groups */
    stage *scene = must_alloc(1, sizeof *scene);
    scene->host = host;
    scene->directory_name = must_copy(settings->directory);
    scene->directory = -1;
    scene->timeout = settings->timeout;
    scene->retry = settings->retry;
    scene->ldm_words = settings->ldm_words;
    scene->syncing = syncer_new(singly);
    scene->files = outputs_new(MIN(spare - 2 * singly + 1, OPEN_FILES_MAX), scene->syncing);
    scene->family = children_new(settings->children, host);
    pq_status status = children_fd(scene->family) < 0
                           ? error_system(error, "cannot watch for the end of commands")
                           : stage_enter(scene, error);
    if (status == PQ_OK)
        *made = scene;
    else
        stage_close(scene);
    return status;
}

void stage_close(stage *scene)
{
    outputs_free(scene->files);
    children_free(scene->family);
    syncer_free(scene->syncing);
    plan_free(&scene->planned);
    if (scene->directory >= 0)
        close(scene->directory);
    free(scene->directory_name);
    free(scene);
}

pq_status stage_enter(stage *scene, pq_error *error)
{
    int fd = open(scene->directory_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, PQ_NOT_FOUND,
                         "cannot enter the data directory %s: %s; create or mount it",
                         scene->directory_name, strerror(errno));
    if (scene->directory >= 0)
        close(scene->directory);
    scene->directory = fd;
    return PQ_OK;
}

void stage_sleep(stage *scene, int fd, short events, int64_t time)
{
    struct pollfd watched[] = {
        {.fd = fd, .events = events},
        {.fd = children_fd(scene->family), .events = POLLIN},
        {.fd = scene->host->stop_by ? -1 : scene->host->signal_fd, .events = POLLIN},
    };
    poll(watched, COUNT_OF(watched), (int)((time + MILLISECOND - 1) / MILLISECOND));
    children_tend(scene->family);
    host_listen(scene->host);
}

bool stage_must_stop(const stage *scene)
{
    return scene->host->stop_by && clock_steady() >= scene->host->stop_by;
}

bool stage_wait(stage *scene, int fd, int64_t deadline)
{
    int64_t left = deadline - clock_steady();
    if (left <= 0 || stage_must_stop(scene))
        return false;
    if (scene->waiting)
        scene->waiting(scene->context);
    stage_sleep(scene, fd, POLLOUT, MIN(left, WAIT_STEP));
    return true;
}

bool stage_write(stage *scene, const int *fd, uint64_t *written)
{
    struct iovec pieces[RECORD_PIECES];
    int64_t deadline = 0; /* set while nothing is being taken */
    *written = 0;
    record_rewind(&scene->bytes);
    for (int count = 0; count || (count = record_next(&scene->bytes, pieces));) {
        ssize_t size = writev(*fd, pieces, count);
        if (size >= 0) {
            *written += (size_t)size;
            count = pieces_consume(pieces, count, (size_t)size);
            deadline = 0;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR)
            return false;
        deadline = deadline ? deadline : clock_steady() + scene->timeout;
        bool in_time = stage_wait(scene, *fd, deadline);
        if (!in_time || *fd < 0) {
            errno = in_time ? EPIPE : ETIMEDOUT;
            return false;
        }
    }
    return true;
}
