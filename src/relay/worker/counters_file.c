/* Creating and opening the counters. See counters_file.h. */
#include "relay/worker/counters_file.h"

#include "base/alloc.h"
#include "base/file_system.h"
#include "base/io.h"
#include "base/text.h"
#include "relay/worker/queue_claim.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC (UINT64_C(0x7071626f) << 32 | sizeof(counters_file))

/* A killed process keeps its locks until the kernel has taken it apart. */
#define SUPERVISOR_PATIENCE (2 * SECOND)
#define WORKER_PATIENCE (10 * SECOND)
#define RESTORED_WITHIN (3 * COUNTERS_SAMPLE_EVERY)

enum { RUNNING_BYTE, WORKERS_BYTE };
enum { FAULTS_MAX = 1000 };

static struct flock lock_on(off_t byte, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static bool is_locked(int fd, off_t byte, int *pid)
{
    struct flock lock = lock_on(byte, F_WRLCK);
    bool locked = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    if (pid)
        *pid = lock.l_pid;
    return locked;
}

static void wait_for_unlock(int fd, off_t byte, int64_t patience)
{
    int64_t deadline = clock_steady() + patience;
    while (is_locked(fd, byte, NULL) && clock_steady() < deadline)
        usleep(5 * MILLISECOND);
}

static pq_status take_locks(int fd, const char *path, const char *queue_path, pq_error *error)
{
    wait_for_unlock(fd, RUNNING_BYTE, SUPERVISOR_PATIENCE);
    struct flock running = lock_on(RUNNING_BYTE, F_WRLCK);
    if (fcntl(fd, F_SETLK, &running) != 0) {
        int pid;
        if (errno != EAGAIN && errno != EACCES)
            return error_system(error, "cannot lock %s", path);
        is_locked(fd, RUNNING_BYTE, &pid);
        return queue_refuse_second(queue_path, pid, error);
    }
    /* The old workers have ports and cursors that the new ones will want. */
    wait_for_unlock(fd, WORKERS_BYTE, WORKER_PATIENCE);
    struct flock workers = lock_on(WORKERS_BYTE, F_RDLCK);
    if (fcntl(fd, F_OFD_SETLK, &workers) != 0)
        return error_system(error, "cannot lock %s", path);
    return PQ_OK;
}

static pq_status map(counters *table, int protection, const char *path, pq_error *error)
{
    void *file = mmap(NULL, sizeof(counters_file), protection, MAP_SHARED, table->fd, 0);
    if (file == MAP_FAILED)
        return error_system(error, "cannot map %s", path);
    table->file = file;
    return PQ_OK;
}

static pq_status start_afresh(counters_file *file, pq_error *error)
{
    file->magic = 0;
    memset(file, 0, sizeof *file);
    file->supervisor = getpid();
    file->started = clock_wall();

    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
    int cause = pthread_mutex_init(&file->claiming, &shared);
    pthread_mutexattr_destroy(&shared);
    errno = cause;
    if (cause)
        return error_system(error, "cannot make a lock that processes share");
    file->magic = file->end_magic = MAGIC;
    return PQ_OK;
}

/* What the handler needs. Workers inherit both. */
static const counters *guarded;
static struct sigaction other_bus_errors;

/* If the file has been cut short, the access is tried again on zeros. Any other fault comes again,
 * to the former handler. */
static void regrow(int number, siginfo_t *fault, void *context)
{
    (void)context;
    int saved = errno;
    bool ours =
        guarded && (uintptr_t)fault->si_addr - (uintptr_t)guarded->file < sizeof(counters_file);
    struct stat file;
    static atomic_uint tries; /* another process may have been quicker, or the disk is failing */
    if (!ours || fstat(guarded->fd, &file) != 0 ||
        ((size_t)file.st_size < sizeof(counters_file)
             ? ftruncate(guarded->fd, sizeof(counters_file)) != 0
             : ++tries > FAULTS_MAX))
        sigaction(number, &other_bus_errors, NULL);
    errno = saved;
}

static void guard(const counters *table)
{
    guarded = table;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = regrow, .sa_flags = SA_SIGINFO},
              &other_bus_errors);
}

bool counters_are_damaged(const counters *table)
{
    return table->file->magic != MAGIC || table->file->end_magic != MAGIC;
}

pq_status counters_renew(counters *table, pq_error *error)
{
    errno = posix_fallocate(table->fd, 0, sizeof(counters_file));
    return errno ? error_system(error, "cannot make room for %s", table->path)
                 : start_afresh(table->file, error);
}

/* The file is never shortened or replaced, since `status` may have it mapped. */
static pq_status create(counters *table, const char *path, const char *queue_path, pq_error *error)
{
    table->fd = open_own_file(path, 0);
    if (table->fd < 0)
        return error_system(error, "cannot create %s", path);
    overwrite_in_place(table->fd);
    pq_status status = take_locks(table->fd, path, queue_path, error);
    if (status != PQ_OK)
        return status;
    if ((status = map(table, PROT_READ | PROT_WRITE, path, error)) != PQ_OK)
        return status;
    guard(table);
    return counters_renew(table, error);
}

static pq_status attach(counters *table, const char *path, const char *queue_path, pq_error *error)
{
    table->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (table->fd < 0 && errno != ENOENT)
        return error_system(error, "cannot open %s", path);
    struct stat file;
    if (table->fd < 0 || !is_locked(table->fd, RUNNING_BYTE, NULL) || fstat(table->fd, &file) != 0)
        return error_set(error, PQ_NOT_FOUND, "no relay is running on %s", queue_path);
    if ((size_t)file.st_size >= sizeof(counters_file)) {
        pq_status status = map(table, PROT_READ, path, error);
        if (status != PQ_OK || !counters_are_damaged(table))
            return status;
    }
    return error_set(error, PQ_BUSY,
                     "the relay on %s is still starting, or is another version of pqrelay; try "
                     "again, or restart it",
                     queue_path);
}

typedef pq_status opener(counters *table, const char *path, const char *queue_path,
                         pq_error *error);

static pq_status open_with(opener *how, const char *queue_path, counters **opened, pq_error *error)
{
    counters *table = must_alloc(1, sizeof *table);
    table->path = must_format("%s.board", queue_path);
    table->copy_fd = -1;
    pq_status status = how(table, table->path, queue_path, error);
    if (status == PQ_OK)
        *opened = table;
    else
        counters_close(table);
    return status;
}

pq_status counters_create(const char *queue_path, counters **made, pq_error *error)
{
    return open_with(create, queue_path, made, error);
}

pq_status counters_open(const char *queue_path, counters **opened, pq_error *error)
{
    int64_t deadline = clock_steady() + RESTORED_WITHIN;
    for (;;) {
        pq_status status = open_with(attach, queue_path, opened, error);
        int pid = status == PQ_NOT_FOUND || status == PQ_BUSY ? queue_claimant(queue_path) : 0;
        if (pid <= 0)
            return status;
        if (clock_steady() >= deadline)
            return status == PQ_BUSY
                       ? status
                       : error_set(error, PQ_BUSY,
                                   "a relay is running on %s (pid %d), but has no %s.board; name "
                                   "the queue as its config does, or see its log",
                                   queue_path, pid, queue_path);
        usleep(20 * MILLISECOND);
    }
}

static bool is_named(int fd, const char *path)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_ino == named.st_ino &&
           opened.st_dev == named.st_dev;
}

static bool open_copy(counters *table)
{
    struct stat original;
    if (fstat(table->fd, &original) != 0)
        return false;
    close_quietly(table->copy_fd);
    table->copy_fd = open(table->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    return table->copy_fd >= 0 && fchmod(table->copy_fd, original.st_mode & 0777) == 0;
}

pq_status counters_restore(counters *table, pq_error *error)
{
    if (is_named(table->fd, table->path))
        return PQ_END;
    struct flock running = lock_on(RUNNING_BYTE, F_WRLCK);
    if ((!is_named(table->copy_fd, table->path) && !open_copy(table)) ||
        fcntl(table->copy_fd, F_SETLK, &running) != 0 ||
        !pwrite_all(table->copy_fd, table->file, sizeof *table->file, 0))
        return error_system(error, "cannot make %s again", table->path);
    return PQ_OK;
}

void counters_close(counters *table)
{
    if (!table)
        return;
    if (table == guarded)
        guarded = NULL;
    if (table->file)
        munmap(table->file, sizeof *table->file);
    close_quietly(table->fd);
    close_quietly(table->copy_fd);
    free(table->path);
    free(table);
}

void counters_set_refusal(counters *table, const char *cause)
{
    text_copy(table->file->refusal, sizeof table->file->refusal, cause);
}

bool counters_read_refusal(const counters *table, char cause[ROW_ERROR_SIZE])
{
    text_copy(cause, ROW_ERROR_SIZE, table->file->refusal);
    return *cause;
}

int counters_supervisor(const counters *table)
{
    return table->file->supervisor;
}

int64_t counters_started(const counters *table)
{
    return table->file->started;
}
