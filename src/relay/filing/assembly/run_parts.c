#include "relay/filing/assembly/run_parts.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "product/file_read.h"
#include "relay/common/safe_path.h"
#include "relay/s3/upload.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define EDGE_MARK ".edge-"
#define KEEP_OPEN_FROM GIB /* a long journal is dear to read again */
#define CHECK_STEP (64 * MIB)

typedef struct edge {
    uint64_t part;
    bool is_new; /* no saved state counts on it */
    bool is_sent;
} edge;

struct run_parts {
    bucket *remote;
    const char *home;
    upload *up;
    edge *edges; /* those written since the last save */
    size_t edge_count;
};

typedef struct saved_sum {
    uint64_t checksum; /* of the rest */
    uint64_t summed;
    checksum_state state;
} saved_sum;

/* What a segment has of one part. */
typedef struct piece {
    uint64_t part, part_size;
    uint64_t at, size; /* within the part */
    const char *bytes;
} piece;

run_parts *run_parts_new(bucket *remote, const char *home)
{
    run_parts *parts = must_alloc(1, sizeof *parts);
    *parts = (run_parts){.remote = remote, .home = home};
    return parts;
}

void run_parts_free(run_parts *parts)
{
    if (!parts)
        return;
    upload_close(parts->up);
    free(parts->edges);
    free(parts);
}

static bool open_upload(const run_file *file, journal_mode mode)
{
    run_parts *parts = file->parts;
    char *path = must_format("%s" JOURNAL_SUFFIX, file->path);
    if (!parts->up)
        parts->up = upload_open(parts->remote, path, mode);
    free(path);
    return parts->up;
}

static uint64_t checksum_of_sum(const saved_sum *saved)
{
    return checksum_of(&saved->summed, sizeof *saved - sizeof saved->checksum);
}

/* Without it the whole is read back at the end. */
static void restore_sum(run_file *file, int fd)
{
    saved_sum saved;
    if (file->summed || pread(fd, &saved, sizeof saved, 0) != sizeof saved ||
        saved.checksum != checksum_of_sum(&saved))
        return;
    file->summed = checksum_restore(file->sum, &saved.state) ? saved.summed : 0;
}

bool run_parts_open(run_file *file)
{
    restore_sum(file, file->fd);
    return open_upload(file, file->state.run.count ? JOURNAL_EXISTING : JOURNAL_CREATE);
}

static int open_edge(const run_file *file, uint64_t part, int flags)
{
    char *path = must_format("%s" EDGE_MARK "%" PRIu64, file->path, part);
    int fd = open(path, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

static void remove_edge(const run_file *file, uint64_t part)
{
    char *path = must_format("%s" EDGE_MARK "%" PRIu64, file->path, part);
    unlink(path);
    free(path);
}

static piece piece_at(const run_file *file, const pq_segment *segment, const void *bytes,
                      uint64_t done)
{
    uint64_t offset = segment->offset + done, start = offset / BUCKET_PART * BUCKET_PART;
    uint64_t end = segment->last ? segment->offset + segment->size : file->state.run.size;
    return (piece){offset / BUCKET_PART, end ? MIN(end - start, BUCKET_PART) : BUCKET_PART,
                   offset - start, MIN(segment->size - done, start + BUCKET_PART - offset),
                   (const char *)bytes + done};
}

static bool completes_part(const pq_run *have, const piece *one)
{
    uint64_t start = one->part * BUCKET_PART, reached = start;
    for (size_t i = 0; i <= have->count; i++) {
        if (reached >= start + one->at)
            reached = MAX(reached, start + one->at + one->size);
        if (i < have->count && have->spans[i].start <= reached)
            reached = MAX(reached, have->spans[i].end);
    }
    return reached >= start + one->part_size;
}

/* The sum is of what is sent, so it also covers the time that an edge was on the disk. */
static bool send_part(run_file *file, const piece *one, void *block)
{
    run_file_sum(file, one->part * BUCKET_PART, block, one->part_size);
    return upload_send(file->parts->up, one->part, block, one->part_size);
}

static edge *note_edge(run_file *file, uint64_t part, bool is_new)
{
    run_parts *parts = file->parts;
    for (edge *one = parts->edges; one < parts->edges + parts->edge_count; one++)
        if (one->part == part)
            return one;
    parts->edges = must_resize(parts->edges, parts->edge_count + 1, sizeof *parts->edges);
    parts->edges[parts->edge_count] = (edge){.part = part, .is_new = is_new};
    return &parts->edges[parts->edge_count++];
}

static bool send_edge(run_file *file, const piece *one, int fd, edge *noted)
{
    run_parts *parts = file->parts;
    char *block = bucket_take_block(parts->remote);
    ssize_t size = read_full(fd, block, one->part_size);
    if (size < 0) {
        bucket_return_block(parts->remote, block);
        return false;
    }
    memset(block + size, 0, one->part_size - (size_t)size); /* the whole will fail its checksum */
    noted->is_sent = true;
    if (noted->is_new) {
        remove_edge(file, one->part);
        *noted = parts->edges[--parts->edge_count];
    }
    return send_part(file, one, block);
}

static bool write_piece(run_file *file, const piece *one)
{
    if (one->size == one->part_size)
        return send_part(file, one,
                         memcpy(bucket_take_block(file->parts->remote), one->bytes, one->size));
    int fd = open_edge(file, one->part, O_RDWR);
    bool is_new = fd < 0 && errno == ENOENT;
    if (is_new)
        fd = open_edge(file, one->part, O_RDWR | O_CREAT);
    if (fd < 0)
        return false;
    edge *noted = note_edge(file, one->part, is_new);
    noted->is_sent = false;
    bool done = pwrite_all(fd, one->bytes, one->size, one->at) &&
                (!completes_part(&file->state.run, one) || send_edge(file, one, fd, noted));
    close(fd);
    return done;
}

static bool unless_lost(run_file *file, bool done)
{
    if (!done && errno == ENOENT) {
        upload_discard(file->parts->up, file->parts->home);
        file->parts->up = NULL;
    }
    return done;
}

bool run_parts_write(run_file *file, const pq_segment *segment, const void *bytes)
{
    errno = EFBIG;
    if (segment->offset + segment->size > UPLOAD_SIZE_MOST || !open_upload(file, JOURNAL_EXISTING))
        return false;
    for (uint64_t done = 0; done < segment->size;) {
        piece one = piece_at(file, segment, bytes, done);
        if (!write_piece(file, &one))
            return unless_lost(file, false);
        done += one.size;
    }
    return true;
}

bool run_parts_is_sending(const run_file *file)
{
    return file->parts->up && upload_is_sending(file->parts->up);
}

static bool has_piece(const run_file *file, const piece *one)
{
    upload *up = file->parts->up;
    if (one->size == one->part_size)
        return up && upload_wait(up) && upload_has_part(up, one->part, one->bytes, one->size);
    int fd = open_edge(file, one->part, O_RDONLY);
    if (fd < 0)
        return true;
    char *there = must_alloc(1, one->size);
    bool same = file_read(fd, one->at, there, one->size, NULL) == PQ_OK &&
                memcmp(there, one->bytes, one->size) == 0;
    free(there);
    close(fd);
    return same;
}

bool run_parts_has(run_file *file, const pq_segment *segment, const void *bytes)
{
    for (uint64_t done = 0; done < segment->size;) {
        piece one = piece_at(file, segment, bytes, done);
        if (!has_piece(file, &one))
            return false;
        done += one.size;
    }
    return true;
}

bool run_parts_sync(run_file *file)
{
    const run_parts *parts = file->parts;
    errno = ENOENT;
    bool done = parts->up && unless_lost(file, upload_wait(parts->up)), any_new = false;
    for (const edge *one = parts->edges; done && one < parts->edges + parts->edge_count; one++) {
        int fd = one->is_sent ? -1 : open_edge(file, one->part, O_RDWR);
        done = one->is_sent || (fd >= 0 && fdatasync(fd) == 0);
        any_new |= !one->is_sent;
        close_quietly(fd);
    }
    saved_sum saved = {.summed = file->summed};
    checksum_save(file->sum, &saved.state);
    saved.checksum = checksum_of_sum(&saved);
    return done && (!any_new || sync_parent(file->path)) &&
           pwrite_all(file->fd, &saved, sizeof saved, 0);
}

static void rest(run_file *file)
{
    if (file->state.run.bytes >= KEEP_OPEN_FROM)
        return;
    upload_close(file->parts->up);
    file->parts->up = NULL;
}

void run_parts_saved(run_file *file)
{
    run_parts *parts = file->parts;
    for (; parts->edge_count; parts->edge_count--)
        if (parts->edges[parts->edge_count - 1].is_sent)
            remove_edge(file, parts->edges[parts->edge_count - 1].part);
    rest(file);
}

static int read_back(run_file *file)
{
    uint64_t chunk = file->summed / UPLOAD_CHUNK, start = chunk * UPLOAD_CHUNK;
    uint64_t end = MIN(MIN(file->summed + CHECK_STEP, start + UPLOAD_CHUNK), file->info.size);
    char bytes[64 * KIB];
    shelf_file staged;
    int cause = shelf_open((shelf){.remote = file->parts->remote},
                           upload_path(file->parts->up, chunk), &staged);
    for (size_t size; !cause && (size = MIN(end - file->summed, sizeof bytes));)
        if (!(cause = shelf_read(&staged, file->summed - start, bytes, size)))
            run_file_sum(file, file->summed, bytes, size);
    shelf_close(&staged);
    return cause;
}

pq_status run_parts_check(run_file *file)
{
    bool is_there = (file->fd < 0 || run_parts_sync(file)) && open_upload(file, JOURNAL_EXISTING) &&
                    upload_finish(file->parts->up, file->info.size);
    int cause = !is_there ? errno : file->summed < file->info.size ? read_back(file) : 0;
    if ((errno = cause))
        return cause == ENOENT || cause == FILE_CHANGED ? PQ_DAMAGED : PQ_SYSTEM;
    if (file->summed < file->info.size)
        return PQ_AGAIN;
    return checksum_value(file->sum) == file->info.checksum ? PQ_OK : PQ_DAMAGED;
}

const char *run_parts_staged(run_file *file)
{
    return open_upload(file, JOURNAL_EXISTING) ? upload_path(file->parts->up, 0) : NULL;
}

void run_parts_remove(run_file *file)
{
    run_parts *parts = file->parts;
    open_upload(file, JOURNAL_EXISTING);
    upload_discard(parts->up, parts->home);
    parts->up = NULL;
    parts->edge_count = 0;
    char *folder = must_format("%.*s", (int)path_folder_length(file->path), file->path);
    char *start = must_format("%s" EDGE_MARK, path_name(file->path));
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (!strncmp(entry->d_name, start, strlen(start)))
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    free(start);
    free(folder);
}
