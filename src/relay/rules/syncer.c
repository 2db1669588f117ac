#include "relay/rules/syncer.h"

#include "base/alloc.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct member {
    int fd;
    dev_t device;
} member;

typedef struct group {
    member *members;
    size_t count;
    enum { SYNC_FILES, SYNC_FILE_SYSTEMS, SYNC_EVERYTHING } reach;
    int failure; /* an errno */
} group;

struct syncer {
    size_t few;
    uint64_t number;
    group next, started;
    pthread_t thread;
    bool running;
};

syncer *syncer_new(size_t few)
{
    syncer *syncing = must_alloc(1, sizeof *syncing);
    syncing->few = few;
    syncing->number = 1;
    return syncing;
}

static void dissolve(group *files)
{
    for (size_t i = 0; i < files->count; i++)
        close(files->members[i].fd);
    free(files->members);
    *files = (group){.failure = files->failure};
}

void syncer_free(syncer *syncing)
{
    syncer_collect(syncing, true, NULL);
    dissolve(&syncing->next);
    free(syncing);
}

uint64_t syncer_group(const syncer *syncing)
{
    return syncing->number;
}

static bool has_device(const group *files, size_t among, dev_t device)
{
    for (size_t i = 0; i < among; i++)
        if (files->members[i].device == device)
            return true;
    return false;
}

bool syncer_covers(const syncer *syncing, dev_t device)
{
    const group *next = &syncing->next;
    return next->reach == SYNC_EVERYTHING ||
           (next->reach == SYNC_FILE_SYSTEMS && has_device(next, next->count, device));
}

static void widen(group *files)
{
    if (files->reach == SYNC_FILES)
        files->reach = SYNC_FILE_SYSTEMS;
}

void syncer_add(syncer *syncing, int fd, dev_t device)
{
    group *next = &syncing->next;
    if (next->count >= syncing->few)
        widen(next);
    if (syncer_covers(syncing, device))
        return;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        syncer_add_everything(syncing);
        return;
    }
    next->members = must_resize(next->members, next->count + 1, sizeof *next->members);
    next->members[next->count++] = (member){copy, device};
}

void syncer_add_file_system(syncer *syncing, int fd, dev_t device)
{
    widen(&syncing->next);
    syncer_add(syncing, fd, device);
}

void syncer_add_everything(syncer *syncing)
{
    syncing->next.reach = SYNC_EVERYTHING;
}

static void *sync_group(void *argument)
{
    group *files = argument;
    if (files->reach == SYNC_EVERYTHING)
        sync();
    for (size_t i = 0; i < files->count; i++) {
        const member *file = &files->members[i];
        if (files->reach != SYNC_FILES && has_device(files, i, file->device))
            continue;
        /* EINVAL: a file that cannot be synced, as in /proc. */
        if ((files->reach == SYNC_FILES ? fsync : syncfs)(file->fd) != 0 && errno != EINVAL)
            files->failure = errno;
    }
    dissolve(files);
    return NULL;
}

void syncer_start(syncer *syncing)
{
    syncing->started = syncing->next;
    syncing->next = (group){0};
    syncing->number++;
    if (!syncing->started.count && syncing->started.reach == SYNC_FILES)
        return;
    syncing->running = thread_start(&syncing->thread, sync_group, &syncing->started, NULL) == PQ_OK;
    if (!syncing->running)
        sync_group(&syncing->started);
}

pq_status syncer_collect(syncer *syncing, bool wait, pq_error *error)
{
    if (syncing->running && (wait ? pthread_join : pthread_tryjoin_np)(syncing->thread, NULL) != 0)
        return PQ_AGAIN;
    syncing->running = false;
    errno = syncing->started.failure;
    return errno ? error_system(error, "cannot sync the files that the rules wrote") : PQ_OK;
}
