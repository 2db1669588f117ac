#include "pq/lock/handles.h"

#include "base/clock.h"
#include "base/error.h"
#include "pq/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum { ATTACH_BYTE = 0, FIRST_HANDLE_BYTE = 1, GENERATION_LIMIT = 1 << 21 };
enum { FIRST_FORMAT_2_BYTE = 2 * HANDLES };

/* Linux has no close-on-fork, so the process keeps a list. */
static struct {
    pthread_once_t once;
    int hook_errno;
    pthread_mutex_t lock;
    pq *first;
} opened = {.once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_list(void)
{
    pthread_mutex_lock(&opened.lock);
}

static void unlock_list(void)
{
    pthread_mutex_unlock(&opened.lock);
}

static void close_in_child(void)
{
    for (pq *queue = opened.first; queue; queue = queue->next_opened) {
        close(queue->fd);
        queue->fd = -1;
    }
    opened.first = NULL;
    unlock_list();
}

static void hook_fork(void)
{
    opened.hook_errno = pthread_atfork(lock_list, unlock_list, close_in_child);
}

bool seat_file_open(pq *queue)
{
    pthread_once(&opened.once, hook_fork);
    errno = opened.hook_errno;
    if (errno)
        return false;
    lock_list();
    queue->fd = open(queue->path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (queue->fd >= 0) {
        queue->next_opened = opened.first;
        opened.first = queue;
    }
    unlock_list();
    return queue->fd >= 0;
}

void seat_file_close(pq *queue)
{
    lock_list();
    pq **link = &opened.first;
    while (*link && *link != queue)
        link = &(*link)->next_opened;
    if (*link)
        *link = queue->next_opened;
    if (queue->fd >= 0)
        close(queue->fd);
    queue->fd = -1;
    unlock_list();
}

static bool set_byte(int fd, off_t byte, short type)
{
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

/* When in doubt, they are: nothing is taken from a handle that may be alive. */
static bool bytes_locked(int fd, off_t first, off_t count)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = first, .l_len = count};
    return fcntl(fd, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

bool attach_lock_try(int fd)
{
    return set_byte(fd, ATTACH_BYTE, F_WRLCK);
}

void attach_unlock(int fd)
{
    set_byte(fd, ATTACH_BYTE, F_UNLCK);
}

bool handles_exist(int fd)
{
    return bytes_locked(fd, FIRST_HANDLE_BYTE, HANDLES);
}

shared_handle *handle_entry(const pq *queue, handle_id who)
{
    return &queue->shared->handles[who % HANDLES];
}

static void sit(pq *queue, uint32_t number)
{
    shared_state *shared = queue->shared;
    shared_handle *handle = &shared->handles[number];
    if (handle->id && handle->drafts)
        shared->orphans = true;
    handle->pid = getpid();
    handle->drafts = handle->has_inserted = 0;
    shared->generation = shared->generation % (GENERATION_LIMIT - 1) + 1;
    shared->handles_used = MAX(shared->handles_used, number + 1);
    handle->id = queue->self = shared->generation * HANDLES + number;
}

pq_status handle_register(pq *queue, pq_error *error)
{
    for (int vacant_only = 1; vacant_only >= 0; vacant_only--) {
        for (uint32_t number = 0; number < HANDLES; number++) {
            if ((!vacant_only || !queue->shared->handles[number].id) &&
                set_byte(queue->fd, FIRST_HANDLE_BYTE + number, F_WRLCK)) {
                set_byte(queue->fd, FIRST_FORMAT_2_BYTE + number, F_RDLCK);
                sit(queue, number);
                return PQ_OK;
            }
        }
    }
    return error_set(error, PQ_BUSY, "the queue %s is open %d times, which is the most it allows",
                     queue->path, HANDLES);
}

static bool vacate(const pq *queue, handle_id who)
{
    shared_handle *handle = handle_entry(queue, who);
    bool had_drafts = handle->drafts;
    if (!atomic_compare_exchange_strong(&handle->id, &who, 0))
        return false;
    if (had_drafts)
        queue->shared->orphans = true;
    return true;
}

void handle_unregister(pq *queue)
{
    vacate(queue, queue->self);
    set_byte(queue->fd, FIRST_HANDLE_BYTE + queue->self % HANDLES, F_UNLCK);
    set_byte(queue->fd, FIRST_FORMAT_2_BYTE + queue->self % HANDLES, F_UNLCK);
    queue->self = 0;
}

const shared_handle *handles_find_release_1(const pq *queue)
{
    for (uint32_t number = 0; number < HANDLES; number++) /* this order allows for one that dies */
        if (!bytes_locked(queue->fd, FIRST_FORMAT_2_BYTE + number, 1) &&
            bytes_locked(queue->fd, FIRST_HANDLE_BYTE + number, 1))
            return &queue->shared->handles[number];
    return NULL;
}

bool handle_is_registered(const pq *queue, handle_id who)
{
    return who && handle_entry(queue, who)->id == who;
}

bool handle_lives(const pq *queue, handle_id who)
{
    return who == queue->self || (handle_is_registered(queue, who) &&
                                  bytes_locked(queue->fd, FIRST_HANDLE_BYTE + who % HANDLES, 1));
}

bool handles_reap(pq *queue)
{
    shared_state *shared = queue->shared;
    bool found = false;
    shared->reaped_at = clock_steady();
    for (uint32_t i = 0; i < MIN(shared->handles_used, HANDLES); i++) {
        handle_id who = shared->handles[i].id;
        if (who && !handle_lives(queue, who) && vacate(queue, who))
            found = true;
    }
    for (uint32_t i = 0; i < MIN(shared->readers_used, READERS); i++) {
        handle_id who = shared->readers[i].owner;
        if (who && !handle_is_registered(queue, who)) {
            shared->readers[i].low = 0;
            shared->readers[i].owner = 0;
            found = true;
        }
    }
    return found || shared->orphans;
}
