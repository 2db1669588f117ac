#include "relay/http/opentsdb.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/thread.h"
#include "relay/common/log.h"

#include <errno.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 3 };

struct opentsdb {
    endpoint collector;
    counter_row *row;
    pthread_t thread;
    sem_t news;
    _Atomic(char *) waiting;
    _Atomic bool stopping;
    int fd;
    bool failing;
};

static void hang_up(opentsdb *pusher)
{
    close_quietly(pusher->fd);
    pusher->fd = -1;
}

/* These return the cause of a failure, or NULL. */
static const char *dial(opentsdb *pusher)
{
    char port[8];
    snprintf(port, sizeof port, "%u", pusher->collector.port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    int failure = getaddrinfo(pusher->collector.host, port, &hints, &found);
    if (failure)
        return gai_strerror(failure);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    for (struct addrinfo *at = found; at && pusher->fd < 0; at = at->ai_next) {
        pusher->fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (pusher->fd < 0 ||
            setsockopt(pusher->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
            connect(pusher->fd, at->ai_addr, at->ai_addrlen) != 0) {
            failure = errno == EINPROGRESS ? ETIMEDOUT : errno;
            hang_up(pusher);
        }
    }
    freeaddrinfo(found);
    return pusher->fd < 0 ? strerror(failure) : NULL;
}

/* A collector answers only to complain. Reading that also shows whether it has gone. */
static void drop_answers(opentsdb *pusher)
{
    char answer[16384];
    ssize_t size = recv(pusher->fd, answer, sizeof answer - 1, MSG_DONTWAIT);
    if (size > 0)
        log_warn("the OpenTSDB collector answered: %.*s", size < 200 ? (int)size : 200, answer);
    else if (size == 0 || errno != EAGAIN)
        hang_up(pusher);
}

static const char *deliver(opentsdb *pusher, const char *lines)
{
    if (pusher->fd >= 0)
        drop_answers(pusher);
    const char *cause = pusher->fd < 0 ? dial(pusher) : NULL;
    /* SIGPIPE is blocked in this thread. */
    if (!cause && !write_all(pusher->fd, lines, strlen(lines))) {
        cause = strerror(errno == EAGAIN ? ETIMEDOUT : errno);
        hang_up(pusher);
    }
    return cause;
}

static void note_outcome(opentsdb *pusher, const char *cause)
{
    const endpoint *at = &pusher->collector;
    if (cause) {
        char *message = must_format("cannot push to OpenTSDB at %s:%u: %s; trying on", at->host,
                                    at->port, cause);
        row_set_error(pusher->row, "%s", message);
        if (!pusher->failing)
            log_warn("%s", message);
        free(message);
        pusher->row->failures++;
    } else if (pusher->failing) {
        row_clear_error(pusher->row);
        log_info("pushing to OpenTSDB at %s:%u again", at->host, at->port);
    }
    pusher->failing = cause != NULL;
}

static void *push_until_stopped(void *argument)
{
    opentsdb *pusher = argument;
    for (sem_wait(&pusher->news); !pusher->stopping; sem_wait(&pusher->news)) {
        char *lines = atomic_exchange(&pusher->waiting, NULL);
        if (lines)
            note_outcome(pusher, deliver(pusher, lines));
        free(lines);
    }
    hang_up(pusher);
    return NULL;
}

pq_status opentsdb_start(const endpoint *collector, counter_row *row, opentsdb **started,
                         pq_error *error)
{
    opentsdb *pusher = must_alloc(1, sizeof *pusher);
    *pusher = (opentsdb){.collector = *collector, .row = row, .fd = -1};
    sem_init(&pusher->news, 0, 0);
    pq_status status = thread_start(&pusher->thread, push_until_stopped, pusher, error);
    if (status == PQ_OK)
        *started = pusher;
    else
        free(pusher);
    return status;
}

void opentsdb_push(opentsdb *pusher, char *lines)
{
    free(atomic_exchange(&pusher->waiting, lines));
    sem_post(&pusher->news);
}

void opentsdb_stop(opentsdb *pusher)
{
    if (!pusher)
        return;
    pusher->stopping = true;
    sem_post(&pusher->news);
    pthread_join(pusher->thread, NULL);
    free(pusher->waiting);
    free(pusher);
}
