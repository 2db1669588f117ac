/* Creating and opening the board. See board_file.h. */
#include "relay/status/board_file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC (UINT64_C(0x7071626f) << 32 | sizeof(board_file))

/* A killed process keeps its locks until the kernel has taken it apart. */
#define SUPERVISOR_PATIENCE (2 * SECOND)
#define WORKER_PATIENCE (10 * SECOND)

enum { RUNNING_BYTE, WORKERS_BYTE };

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
        return error_set(error, PQ_BUSY,
                         "a relay is already running on %s (pid %d); stop it, or give this one a "
                         "queue of its own",
                         queue_path, pid);
    }
    /* The old workers have ports and cursors that the new ones will want. */
    wait_for_unlock(fd, WORKERS_BYTE, WORKER_PATIENCE);
    struct flock workers = lock_on(WORKERS_BYTE, F_RDLCK);
    if (fcntl(fd, F_OFD_SETLK, &workers) != 0)
        return error_system(error, "cannot lock %s", path);
    return PQ_OK;
}

static pq_status map(board *table, int protection, const char *path, pq_error *error)
{
    void *file = mmap(NULL, sizeof(board_file), protection, MAP_SHARED, table->fd, 0);
    if (file == MAP_FAILED)
        return error_system(error, "cannot map %s", path);
    table->file = file;
    return PQ_OK;
}

static void start_afresh(board_file *file)
{
    file->magic = 0;
    memset(file, 0, sizeof *file);
    file->supervisor = getpid();
    file->started = clock_wall();

    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&file->claiming, &shared);
    pthread_mutexattr_destroy(&shared);
    file->magic = MAGIC;
}

/* The file is never shortened or replaced, since `status` may have it mapped. */
static pq_status create(board *table, const char *path, const char *queue_path, pq_error *error)
{
    table->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (table->fd < 0)
        return error_system(error, "cannot create %s", path);
    pq_status status = take_locks(table->fd, path, queue_path, error);
    if (status != PQ_OK)
        return status;
    errno = posix_fallocate(table->fd, 0, sizeof(board_file));
    if (errno)
        return error_system(error, "cannot make room for %s", path);
    status = map(table, PROT_READ | PROT_WRITE, path, error);
    if (status == PQ_OK)
        start_afresh(table->file);
    return status;
}

static pq_status attach(board *table, const char *path, const char *queue_path, pq_error *error)
{
    table->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (table->fd < 0 && errno != ENOENT)
        return error_system(error, "cannot open %s", path);
    struct stat file;
    if (table->fd < 0 || !is_locked(table->fd, RUNNING_BYTE, NULL) || fstat(table->fd, &file) != 0)
        return error_set(error, PQ_NOT_FOUND, "no relay is running on %s", queue_path);
    if ((size_t)file.st_size >= sizeof(board_file)) {
        pq_status status = map(table, PROT_READ, path, error);
        if (status != PQ_OK || table->file->magic == MAGIC)
            return status;
    }
    return error_set(error, PQ_BUSY,
                     "the relay on %s is still starting, or is another version of pqrelay; try "
                     "again, or restart it",
                     queue_path);
}

typedef pq_status opener(board *table, const char *path, const char *queue_path, pq_error *error);

static pq_status open_with(opener *how, const char *queue_path, board **opened, pq_error *error)
{
    board *table = must_alloc(1, sizeof *table);
    char *path = must_format("%s.board", queue_path);
    pq_status status = how(table, path, queue_path, error);
    free(path);
    if (status == PQ_OK)
        *opened = table;
    else
        board_close(table);
    return status;
}

pq_status board_create(const char *queue_path, board **made, pq_error *error)
{
    return open_with(create, queue_path, made, error);
}

pq_status board_open(const char *queue_path, board **opened, pq_error *error)
{
    return open_with(attach, queue_path, opened, error);
}

void board_close(board *table)
{
    if (!table)
        return;
    if (table->file)
        munmap(table->file, sizeof *table->file);
    if (table->fd >= 0)
        close(table->fd);
    free(table);
}

int board_supervisor(const board *table)
{
    return table->file->supervisor;
}

int64_t board_started(const board *table)
{
    return table->file->started;
}
