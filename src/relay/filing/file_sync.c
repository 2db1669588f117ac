#include "relay/filing/file_sync.h"

#include "base/alloc.h"
#include "base/file_system.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct member {
    int fd;
    dev_t device;
    bool whole; /* it stands for its file system */
} member;

typedef struct group {
    member *members;
    size_t count;
    int failure; /* an errno */
} group;

struct file_sync {
    size_t few;
    uint64_t number;
    group next, started;
    pthread_t thread;
    bool running;
};

file_sync *file_sync_new(size_t few)
{
    file_sync *syncing = must_alloc(1, sizeof *syncing);
    syncing->few = few;
    syncing->number = 1;
    return syncing;
}

static void dissolve(group *files)
{
    for (size_t i = 0; i < files->count; i++)
        if (close(files->members[i].fd) != 0)
            files->failure = errno;
    free(files->members);
    *files = (group){.failure = files->failure};
}

void file_sync_free(file_sync *syncing)
{
    file_sync_collect(syncing, true, NULL);
    dissolve(&syncing->next);
    free(syncing);
}

uint64_t file_sync_group(const file_sync *syncing)
{
    return syncing->number;
}

static bool covers(const group *files, dev_t device)
{
    for (size_t i = files->count; i-- > 0;)
        if (files->members[i].whole && files->members[i].device == device)
            return true;
    return false;
}

bool file_sync_covers(const file_sync *syncing, dev_t device)
{
    return covers(&syncing->next, device);
}

static void sync_member(group *files, const member *file)
{
    /* EINVAL: a file that cannot be synced, as in /proc. */
    if ((file->whole ? syncfs : fsync)(file->fd) != 0 && errno != EINVAL)
        files->failure = errno;
}

static void *sync_group(void *argument)
{
    group *files = argument;
    for (size_t i = 0; i < files->count; i++)
        if (files->members[i].whole || !covers(files, files->members[i].device))
            sync_member(files, &files->members[i]);
    dissolve(files);
    return NULL;
}

static void add(group *files, member file)
{
    int copy = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) {
        sync_member(files, &file);
        return;
    }
    file.fd = copy;
    files->members = must_resize(files->members, files->count + 1, sizeof *files->members);
    files->members[files->count++] = file;
}

void file_sync_add(file_sync *syncing, int fd, dev_t device)
{
    group *next = &syncing->next;
    if (covers(next, device))
        return;
    bool full = next->count >= syncing->few, whole = full && syncfs_is_reliable(fd);
    if (full && !whole) {
        sync_group(next);
        syncing->number++;
    }
    add(next, (member){fd, device, whole});
}

void file_sync_add_file_system(file_sync *syncing, int fd, dev_t device)
{
    if (!covers(&syncing->next, device) && syncfs_is_reliable(fd))
        add(&syncing->next, (member){fd, device, true});
}

void file_sync_fail(file_sync *syncing, int cause)
{
    syncing->next.failure = cause;
}

void file_sync_start(file_sync *syncing)
{
    syncing->started = syncing->next;
    syncing->next = (group){0};
    syncing->number++;
    if (!syncing->started.count)
        return;
    syncing->running = thread_start(&syncing->thread, sync_group, &syncing->started, NULL) == PQ_OK;
    if (!syncing->running)
        sync_group(&syncing->started);
}

pq_status file_sync_collect(file_sync *syncing, bool wait, pq_error *error)
{
    if (syncing->running && (wait ? pthread_join : pthread_tryjoin_np)(syncing->thread, NULL) != 0)
        return PQ_AGAIN;
    syncing->running = false;
    errno = syncing->started.failure;
    return errno ? error_system(error, "cannot sync the files that the rules wrote") : PQ_OK;
}
