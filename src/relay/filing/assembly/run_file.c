#include "relay/filing/assembly/run_file.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "product/description.h"
#include "relay/filing/assembly/run_parts.h"
#include "relay/filing/medium/sparse.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "pqrun 1\n"
#define SLOT_SIZE (16 * KIB)
#define BLOCK (64 * KIB)
#define COPY_STEP MIB /* too little for direct I/O */
#define CHECK_STEP (64 * MIB)

/* Saves go to two slots in turn, so that a torn one leaves the other. */
typedef struct slot {
    uint64_t checksum; /* of the rest */
    char magic[8];
    run_state state;
    uint8_t description[SLOT_SIZE - 856];
} slot;
_Static_assert(sizeof(slot) == SLOT_SIZE && offsetof(slot, description) == 856, "the format");
_Static_assert(DESCRIPTION_MAX <= SLOT_SIZE - 856, "any description fits");

static uint64_t checksum_of_slot(const slot *saved)
{
    return checksum_of((const char *)saved + sizeof saved->checksum,
                       sizeof *saved - sizeof saved->checksum);
}

static int open_state(const run_file *file, int flags)
{
    char *path = must_format("%s" RUN_STATE_SUFFIX, file->path);
    int fd = open(path, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

/* Keeps the errno of an earlier failure. */
static bool close_after(int fd, bool done)
{
    int cause = errno;
    bool closed = fd < 0 || close(fd) == 0;
    if (!done)
        errno = cause;
    return done && closed;
}

void run_file_init(run_file *file, char *path, run_parts *parts)
{
    *file = (run_file){.fd = -1, .parts = parts, .sum = checksum_new()};
    file->path = path;
    if (!file->sum)
        abort();
    checksum_reset(file->sum);
}

void run_file_describe(run_file *file, const pq_info *info)
{
    void *description = must_alloc(1, description_size(info));
    description_decode(description, description_encode(info, description), &file->info);
    free(file->description);
    file->description = description;
}

bool run_file_load(run_file *file, char *path, run_parts *parts)
{
    run_file_init(file, path, parts);
    int fd = open_state(file, O_RDONLY);
    slot saved;
    pq_info info;
    ssize_t size = -1;
    while (fd >= 0 && (size = read_full(fd, &saved, sizeof saved)) == sizeof saved)
        if (saved.checksum == checksum_of_slot(&saved) &&
            memcmp(saved.magic, MAGIC, sizeof saved.magic) == 0 &&
            saved.state.generation > file->state.generation &&
            saved.state.run.count <= PQ_RUN_SPANS &&
            description_decode(saved.description, sizeof saved.description, &info)) {
            file->state = saved.state;
            run_file_describe(file, &info);
        }
    if (size >= 0 || errno == ENOENT)
        errno = EBADMSG;
    return close_after(fd, size >= 0 && file->state.generation);
}

void run_file_close(run_file *file)
{
    close_after(file->fd, false);
    run_parts_free(file->parts);
    checksum_free(file->sum);
    free(file->description);
    free(file->path);
}

static void forget_sum(run_file *file)
{
    checksum_reset(file->sum);
    file->summed = 0;
}

void run_file_sum(run_file *file, uint64_t offset, const void *bytes, size_t size)
{
    if (offset < file->summed)
        forget_sum(file);
    if (offset == file->summed) {
        checksum_add(file->sum, bytes, size);
        file->summed += size;
    }
}

bool run_file_open(run_file *file)
{
    if (file->fd >= 0)
        return true;
    /* What is left under this name may be a link to a file that has been filed. */
    if (!file->state.run.count)
        run_file_remove(file);
    int flags = file->state.run.count ? 0 : O_CREAT | O_EXCL;
    file->fd = open(file->path, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file->fd >= 0 && file->parts && !run_parts_open(file)) {
        close_after(file->fd, false);
        file->fd = -1;
    }
    return file->fd >= 0;
}

static bool write_content(const run_file *file, direct *writer, const pq_segment *segment,
                          const void *bytes, uint64_t length)
{
    off_t offset = (off_t)segment->offset, size = (off_t)segment->size;
    int64_t sparse;
    /* Zeros can be passed over only where nothing has been written. */
    if (attribute_number(&file->info, "sparse", &sparse) && sparse &&
        (segment->offset >= length
             ? ftruncate(file->fd, offset + size)
             : fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size)) == 0)
        return sparse_write(file->fd, bytes, segment->size, segment->offset) &&
               (segment->offset + segment->size <= length ||
                ftruncate(file->fd, offset + size) == 0);
    if (segment->offset % BLOCK == 0 && lseek(file->fd, offset, SEEK_SET) == offset &&
        direct_start(writer, file->fd, segment->size)) {
        bool written = direct_write(writer, bytes, segment->size) && direct_finish(writer);
        return fcntl(file->fd, F_SETFL, 0) == 0 && written;
    }
    if (!pwrite_all(file->fd, bytes, segment->size, segment->offset))
        return false;
    sync_file_range(file->fd, offset, size, SYNC_FILE_RANGE_WRITE);
    return true;
}

bool run_file_write(run_file *file, direct *writer, const pq_segment *segment, const void *bytes)
{
    if (file->parts)
        return run_parts_write(file, segment, bytes);
    struct stat status;
    if (fstat(file->fd, &status) != 0)
        return false;
    if (MIN(segment->offset, (uint64_t)status.st_size) < file->summed)
        forget_sum(file);
    if (!write_content(file, writer, segment, bytes, (uint64_t)status.st_size))
        return false;
    run_file_sum(file, segment->offset, bytes, segment->size);
    return !segment->last || ftruncate(file->fd, (off_t)(segment->offset + segment->size)) == 0;
}

pq_status run_file_copy_head(run_file *file, shelf_file *from, uint64_t *offset)
{
    uint64_t end = file->state.run.spans[0].start;
    if ((uint64_t)from->status.st_size != file->info.size)
        return PQ_END;
    pq_segment part = {.offset = *offset,
                       .size = MIN(end - *offset, file->parts ? BUCKET_PART : COPY_STEP)};
    char *bytes = must_alloc(1, part.size);
    pq_status result;
    if ((errno = shelf_read(from, part.offset, bytes, part.size)))
        result = errno == ECOMM ? PQ_SYSTEM : PQ_END;
    else
        result = run_file_write(file, &(direct){0}, &part, bytes) ? PQ_OK : PQ_SYSTEM;
    free(bytes);
    *offset += part.size;
    return result == PQ_OK && *offset < end ? PQ_AGAIN : result;
}

bool run_file_has(run_file *file, const pq_segment *segment, const void *bytes)
{
    if (file->parts)
        return run_parts_has(file, segment, bytes);
    char block[BLOCK];
    for (uint64_t done = 0; done < segment->size; done += BLOCK) {
        size_t size = MIN(BLOCK, segment->size - done);
        if (pread(file->fd, block, size, (off_t)(segment->offset + done)) != (ssize_t)size ||
            memcmp(block, (const char *)bytes + done, size) != 0)
            return false;
    }
    return true;
}

bool run_file_save(run_file *file)
{
    bool synced =
        close_after(file->fd, (!file->parts || run_parts_sync(file)) && fdatasync(file->fd) == 0);
    bool is_new = !file->state.generation;
    file->fd = -1;
    if (!synced)
        return false;
    slot saved = {.state = file->state};
    memcpy(saved.magic, MAGIC, sizeof saved.magic);
    saved.state.generation = ++file->state.generation;
    description_encode(&file->info, saved.description);
    saved.checksum = checksum_of_slot(&saved);
    int fd = open_state(file, O_WRONLY | O_CREAT);
    /* The first save fills both slots, so that no later one needs room. */
    bool done = fd >= 0 && (!is_new || pwrite_all(fd, &saved, sizeof saved, 0)) &&
                pwrite_all(fd, &saved, sizeof saved, saved.state.generation % 2 * sizeof saved) &&
                fdatasync(fd) == 0;
    done = close_after(fd, done) && (!is_new || sync_parent(file->path));
    if (done && file->parts)
        run_parts_saved(file);
    return done;
}

pq_status run_file_check(run_file *file)
{
    if (file->parts)
        return run_parts_check(file);
    uint64_t end = MIN(file->summed + CHECK_STEP, file->info.size);
    int fd = open(file->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char block[BLOCK];
    ssize_t size = fd < 0 ? -1 : 1;
    while (size > 0 && file->summed < end &&
           (size = pread(fd, block, MIN(BLOCK, end - file->summed), (off_t)file->summed)) > 0) {
        checksum_add(file->sum, block, (size_t)size);
        file->summed += (uint64_t)size;
    }
    if (!close_after(fd, size >= 0))
        return errno == ENOENT ? PQ_DAMAGED : PQ_SYSTEM;
    if (size && file->summed < file->info.size)
        return PQ_AGAIN;
    return size && checksum_value(file->sum) == file->info.checksum ? PQ_OK : PQ_DAMAGED;
}

void run_file_remove(run_file *file)
{
    char *state = must_format("%s" RUN_STATE_SUFFIX, file->path);
    unlink(state);
    if (file->parts)
        run_parts_remove(file);
    unlink(file->path);
    free(state);
}
