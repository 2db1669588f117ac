/* Opening and closing: the first opener recovers, and the last closer marks the file clean. */
#include "pq/file/attach.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file_system.h"
#include "base/io.h"
#include "pq/cursor/hold.h"
#include "pq/cursor/saved_position.h"
#include "pq/file/blocks.h"
#include "pq/file/map.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"
#include "pq/lock/lock.h"
#include "pq/repair/rebuild.h"
#include "pq/sync/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ATTACH_POLL (2 * MILLISECOND)

pq_status attach_lock_await(pq *queue, pq_error *error)
{
    wait_timer waiting = {0};
    while (!attach_lock_try(queue->fd)) {
        if (errno != EAGAIN && errno != EACCES)
            return error_system(error, "cannot lock the queue %s", queue->path);
        int32_t pid = 0;
        pq_error reason;
        if (pread(queue->fd, &pid, sizeof pid, PAGE + offsetof(shared_state, attaching_pid)) < 0)
            return error_system(error, "cannot read the queue %s", queue->path);
        blame_holder(queue, pid, &reason);
        if (!wait_goes_on(queue, &waiting, reason.message))
            return error_set(error, PQ_BUSY, "gave up %s", reason.message);
        usleep(ATTACH_POLL);
    }
    return PQ_OK;
}

static bool was_replaced(const pq *queue)
{
    struct stat opened, named;
    return fstat(queue->fd, &opened) == 0 &&
           (stat(queue->path, &named) != 0 || opened.st_ino != named.st_ino ||
            opened.st_dev != named.st_dev);
}

pq_status attach_enter(pq *queue, bool alone, pq_error *error)
{
    for (;;) {
        if (!seat_file_open(queue) && errno == ENOENT)
            return error_set(error, PQ_NOT_FOUND,
                             "there is no queue %s: make one with \"pqrelay create\"", queue->path);
        if (queue->fd < 0)
            return error_system(error, "cannot open the queue %s for reading and writing",
                                queue->path);
        pq_status status = attach_lock_await(queue, error);
        if (status != PQ_OK)
            return status;
        if (!was_replaced(queue))
            break;
        seat_file_close(queue);
    }
    if (alone && handles_exist(queue->fd))
        return error_set(error, PQ_BUSY,
                         "the queue %s is in use: first stop the relay, and every other program "
                         "that has it open",
                         queue->path);
    return PQ_OK;
}

/* Names this file in this run of the kernel. With no boot id, it is never the same twice. */
static uint64_t identify_boot(const pq *queue)
{
    struct {
        char id[64];
        uint64_t device, inode;
        int64_t time;
    } facts = {0};
    struct stat file;
    if (*read_short_file(facts.id, sizeof facts.id, "/proc/sys/kernel/random/boot_id") &&
        fstat(queue->fd, &file) == 0) {
        facts.device = file.st_dev;
        facts.inode = file.st_ino;
    } else {
        facts.time = clock_wall();
    }
    return checksum_of(&facts, sizeof facts);
}

/* After a failed sync the cache holds pages that the disk lacks: recovery must see the disk's. */
static void forget_cache_after_failure(const pq *queue)
{
    file_header header;
    if (pread(queue->fd, &header, sizeof header, 0) == sizeof header && header.marks.sync_errno) {
        fdatasync(queue->fd);
        posix_fadvise(queue->fd, 0, 0, POSIX_FADV_DONTNEED);
    }
}

static void reset_runtime(pq *queue)
{
    shared_state *shared = queue->shared;
    memset(shared, 0, sizeof *shared);
    shared->version = RUNTIME_VERSION;
    shared->attaching_pid = getpid();
    shared->boot = identify_boot(queue);
    int64_t now = clock_steady();
    for (uint32_t i = 0; i < PQ_CURSORS; i++) {
        file_cursor *cursor = &queue->cursors[i];
        if (cursor->kind > PQ_CURSOR_FILING)
            cursor->kind = 0;
        if (!cursor->kind)
            continue;
        shared->cursors_used = i + 1;
        shared->cursors[i].filled_at = now;
        if (cursor->partial_slot && cursor->partial_boot != shared->boot) {
            shared->orphans = true;
            cursor->partial_slot = 0;
        }
    }
}

/* The seal's upper half covers the marks, and its lower half the index of free space. */
static pq_status recover(pq *queue, pq_error *error)
{
    file_marks *marks = queue->marks;
    bool crashed = marks->dirty || marks->sync_errno;
    uint64_t altered = crashed ? 0 : marks->seal ^ handle_seal(queue);
    if (!crashed && !altered && queue->index->version == RUNTIME_VERSION && !queue->shared->orphans)
        return PQ_OK;
    if (marks->sync_errno)
        queue->shared->boot++;
    rebuild_cause cause = crashed         ? REBUILD_CRASH
                          : altered >> 32 ? REBUILD_UNSEALED
                                          : REBUILD_RUNNING;
    pq_status status = rebuild(queue, cause, error);
    if (status != PQ_OK)
        return status;
    FOR_EACH_CURSOR (queue, cursor)
        position_recover(queue, cursor);
    marks->sync_errno = 0;
    if ((status = sync_flush(queue, error)) == PQ_OK)
        marks->watermark = queue->index->newest;
    return status;
}

pq_status attach_register(pq *queue, pq_error *error)
{
    bool first = !handles_exist(queue->fd);
    if (first)
        forget_cache_after_failure(queue);
    pq_status status = handle_map(queue, error);
    if (status != PQ_OK)
        return status;
    close_to_others(queue->fd); /* only now is it known to be a queue */
    if (first) {
        if ((status = blocks_claim(queue, error)) != PQ_OK)
            return status;
        reset_runtime(queue);
        if ((status = recover(queue, error)) != PQ_OK)
            return status;
        queue->shared->safe_floor = queue->marks->evicted.tally;
    } else if (queue->shared->version != RUNTIME_VERSION) {
        return error_set(error, PQ_BUSY,
                         "the queue %s is in use by another version of pqrelay, or was overwritten "
                         "while in use: restart every program that has it open",
                         queue->path);
    }
    queue->shared->attaching_pid = getpid();
    return handle_register(queue, error);
}

pq_status pq_open(const char *path, const pq_options *options, pq **opened, pq_error *error)
{
    pq *queue;
    pq_status status = handle_new(path, options, &queue, error);
    if (status != PQ_OK)
        return status;
    if ((status = attach_enter(queue, false, error)) == PQ_OK) {
        sigset_t signals;
        stops_defer(&signals);
        status = attach_register(queue, error);
        attach_unlock(queue->fd);
        stops_allow(&signals);
    }
    if (status == PQ_OK && (status = queue_lock(queue, error)) == PQ_OK) {
        bool deaths = handles_reap(queue);
        queue_unlock(queue);
        if (deaths) /* one may have died between its commit and its ring */
            event_signal(queue, PQ_EVENT_PRODUCTS);
        *opened = queue;
        return PQ_OK;
    }
    handle_free(queue);
    return status;
}

pq_status attach_seal(pq *queue, pq_error *error)
{
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    handles_reap(queue);
    queue_unlock(queue);
    if ((status = queue_lock(queue, error)) != PQ_OK) /* takes back what the dead had reserved */
        return status;
    queue_unlock(queue);
    if ((status = sync_flush(queue, error)) != PQ_OK)
        return status;
    queue->marks->watermark = queue->index->newest;
    queue->marks->seal = handle_seal(queue);
    in_order();
    queue->marks->dirty = false; /* need not reach the disk: it only saves a recovery */
    return PQ_OK;
}

/* Leaving without the attach lock is safe: at worst, the next opener recovers a file that was
 * whole. */
static bool attach_lock_try_briefly(const pq *queue)
{
    for (int64_t waited = 0; waited < SECOND; waited += ATTACH_POLL) {
        if (attach_lock_try(queue->fd))
            return true;
        usleep(ATTACH_POLL);
    }
    return false;
}

void pq_close(pq *queue)
{
    if (!queue || queue->fd < 0) /* a forked child's copy has nothing left to close */
        return;
    sync_close(queue);
    sigset_t signals;
    stops_defer(&signals);
    if (attach_lock_try_briefly(queue)) {
        queue->shared->attaching_pid = getpid();
        if ((queue->marks->dirty || queue->shared->health != INDEX_SOUND) &&
            !handles_exist(queue->fd))
            attach_seal(queue, NULL);
    }
    handle_unregister(queue);
    attach_unlock(queue->fd);
    stops_allow(&signals);
    handle_free(queue);
}
