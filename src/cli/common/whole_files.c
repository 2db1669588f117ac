#include "cli/common/whole_files.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/units.h"
#include "product/description.h"
#include "product/file_read.h"
#include "relay/filing/medium/sparse.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct spooled_run {
    uint8_t id[PQ_SIGNATURE_SIZE];
    pq_run parts;
    int fd; /* -1 once it has failed */
    pq_info file;
    uint8_t description[DESCRIPTION_MAX];
} spooled_run;

static void run_free(spooled_run *run)
{
    if (run && run->fd >= 0)
        close(run->fd);
    free(run);
}

static void give_up(whole_files *files, spooled_run *run, const char *reason)
{
    char *message = must_format("%.800s is left out: %s", run->file.id, reason);
    files->complain(message);
    files->broken = true;
    free(message);
    close_quietly(run->fd);
    run->fd = -1;
}

static spooled_run *take_out(whole_files *files, size_t index)
{
    spooled_run *run = files->runs[index];
    for (files->count--; index < files->count; index++)
        files->runs[index] = files->runs[index + 1];
    return run;
}

static void drop_oldest(whole_files *files)
{
    spooled_run *run = take_out(files, 0);
    pq_error reason;
    error_fill(&reason, PQ_GAP,
               run->parts.size ? "some of its segments are not in the queue; %s of it was"
                               : "its last segment has not come; %s of it has",
               show_size(run->parts.bytes).text);
    if (run->fd >= 0)
        give_up(files, run, reason.message);
    run_free(run);
}

static void fail_to_spool(whole_files *files, spooled_run *run)
{
    pq_error reason;
    error_fill_system(&reason, "cannot gather its segments in %s (set TMPDIR to choose the folder)",
                      temporary_folder());
    give_up(files, run, reason.message);
}

static spooled_run *run_new(whole_files *files, const pq_info *file, const pq_segment *segment)
{
    spooled_run *run = must_alloc(1, sizeof *run);
    memcpy(run->id, segment->run, sizeof run->id);
    description_keep(file, run->description, &run->file);
    if ((run->fd = io_nameless_file(temporary_folder())) < 0)
        fail_to_spool(files, run);
    return run;
}

/* Takes the segment's run out of the list, or begins it. */
static spooled_run *run_of(whole_files *files, const pq_info *file, const pq_segment *segment)
{
    for (size_t i = files->count; i-- > 0;)
        if (memcmp(files->runs[i]->id, segment->run, sizeof segment->run) == 0 &&
            strcmp(files->runs[i]->file.id, file->id) == 0)
            return take_out(files, i);
    if (files->count == WHOLE_FILES_RUNS)
        drop_oldest(files);
    return run_new(files, file, segment);
}

/* Such as the start of a file that changed while it was read, and was then read again. */
static void forget_replaced(whole_files *files, const pq_info *file)
{
    for (size_t i = files->count; i-- > 0;) {
        const spooled_run *run = files->runs[i];
        if (run->file.version <= file->version && strcmp(run->file.id, file->id) == 0 &&
            run->file.feed_mask == file->feed_mask && strcmp(run->file.feed, file->feed) == 0 &&
            (!run->parts.size || run->file.version == file->version) &&
            strcmp(run->file.origin, file->origin) == 0)
            run_free(take_out(files, i));
    }
}

static void add_segment(whole_files *files, spooled_run *run, const pq_product *product,
                        const pq_segment *segment)
{
    pq_error error;
    pq_status status = pq_run_add(&run->parts, segment, &error);
    if (status == PQ_INVALID)
        give_up(files, run, error.message);
    if (status != PQ_OK)
        return;
    if (!sparse_write(run->fd, product->content, segment->size, segment->offset) ||
        (segment->last && ftruncate(run->fd, (off_t)run->parts.size) != 0))
        fail_to_spool(files, run);
    if (segment->last) {
        pq_info file = pq_segment_file(&product->info);
        description_keep(&file, run->description, &run->file);
    }
}

bool whole_files_add(whole_files *files, const pq_product *product, whole_file *file)
{
    pq_segment segment;
    run_free(files->finished);
    files->finished = NULL;
    *file = (whole_file){pq_segment_file(&product->info), product->content, -1};
    if (pq_segment_of(&product->info, &segment)) {
        spooled_run *run = run_of(files, &file->info, &segment);
        if (run->fd >= 0)
            add_segment(files, run, product, &segment);
        if (run->fd < 0 || !pq_run_is_whole(&run->parts)) {
            files->runs[files->count++] = run;
            return false;
        }
        files->finished = run;
        *file = (whole_file){run->file, NULL, run->fd};
    }
    forget_replaced(files, &file->info);
    return true;
}

void whole_files_end(whole_files *files)
{
    run_free(files->finished);
    while (files->count)
        drop_oldest(files);
}

static bool copy_piece(const void *bytes, size_t size, int output, hasher *hashing)
{
    if (hashing)
        hasher_add(hashing, bytes, size);
    return output < 0 || write_all(output, bytes, size);
}

bool whole_file_copy(const whole_file *file, int output, hasher *hashing)
{
    if (file->content)
        return copy_piece(file->content, file->info.size, output, hashing);
    char bytes[128 * KIB];
    for (uint64_t at = 0, size; (size = MIN(file->info.size - at, sizeof bytes)); at += size)
        if (file_read(file->fd, at, bytes, size, NULL) != PQ_OK ||
            !copy_piece(bytes, size, output, hashing))
            return false;
    return true;
}
