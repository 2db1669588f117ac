/* The switch from LDM. With its products in our queue, downstreams resume by their signatures and
 * repeats are known. A file beside our queue notes how far LDM's has been taken, and outlasts ours,
 * so that nothing is taken twice. */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/units.h"
#include "cli/ldmadmin/admin.h"
#include "ldm/queue_file.h"
#include "pq/inspect.h"
#include "pq/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { BATCH = 256 };

/* Of the last product taken: its insertion time in LDM's queue, and its number in ours. */
typedef struct mark {
    int64_t time;
    uint64_t seq;
} mark;

typedef struct takeover {
    const config *settings;
    mark taken;
    ldm_queue_file from;
    size_t next; /* entry */
    pq *queue;
    uint64_t unfit;
} takeover;

/* A RULES line, and the time in LDM's queue at which its work starts. */
typedef struct rules_start {
    const config_line *line;
    int64_t time;
} rules_start;

static mark read_mark(const char *path)
{
    char text[64], *rest;
    mark taken = {.time = strtoll(read_short_file(text, sizeof text, "%s", path), &rest, 10)};
    taken.seq = strtoull(rest, NULL, 10);
    return taken;
}

static pq_status write_mark(const char *path, mark taken, pq_error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    bool written = fd >= 0 &&
                   dprintf(fd, "%020" PRId64 " %020" PRIu64 "\n", taken.time, taken.seq) > 0 &&
                   fsync(fd) == 0 && sync_parent(path);
    pq_status status = written ? PQ_OK : error_system(error, "cannot write %s", path);
    if (fd >= 0)
        close(fd);
    return status;
}

static bool next_is_before(const takeover *self, int64_t time)
{
    return self->next < self->from.count && self->from.entries[self->next].inserted < time;
}

static pq_status copy_batch(takeover *self, int64_t before, ldm_queue_product *products,
                            pq_error *error)
{
    pq_item items[BATCH];
    size_t count = 0;
    for (; count < BATCH && next_is_before(self, before); self->next++) {
        if (!ldm_queue_file_read(&self->from, self->next, &products[count])) {
            self->unfit++;
            continue;
        }
        items[count] = (pq_item){products[count].info, products[count].content, PQ_OK, 0};
        count++;
    }
    pq_insert_batch(self->queue, items, count, error);
    for (const pq_item *item = items; item < items + count; item++) {
        if (item->status == PQ_INVALID || item->status == PQ_TOO_BIG)
            self->unfit++;
        else if (item->status != PQ_OK && item->status != PQ_DUPLICATE)
            return item->status;
    }
    return PQ_OK;
}

static pq_status copy_before(takeover *self, int64_t time, pq_error *error)
{
    ldm_queue_product *products = must_alloc(BATCH, sizeof *products);
    pq_status status = PQ_OK;
    while (status == PQ_OK && next_is_before(self, time))
        status = copy_batch(self, time, products, error);
    free(products);
    return status;
}

static pq_status move_to_end(pq *queue, const config_line *line, pq_error *error)
{
    pq_reader *reader = NULL;
    pq_cursor *cursor = NULL;
    pq_status status =
        pq_cursor_declare(queue, PQ_CURSOR_FILING, line->cursor, &(pq_hold){0}, INT64_MAX, error);
    if (status == PQ_OK)
        status = pq_reader_open(queue, NULL, NULL, INT64_MAX, &reader, error);
    if (status == PQ_OK)
        status = pq_cursor_open(queue, PQ_CURSOR_FILING, line->cursor, &cursor, error);
    if (status == PQ_OK) {
        pq_position end = pq_reader_position(reader);
        status = pq_cursor_move(cursor, &end, error);
    }
    pq_cursor_close(cursor);
    pq_reader_close(reader);
    return status;
}

static uint64_t newest_seq(pq *queue)
{
    pq_stats stats = {0};
    pq_stat(queue, &stats, NULL);
    return stats.newest_seq;
}

/* Rules with work left that LDM may never have seen stay where they are: they may repeat, but they
 * skip nothing. */
static bool has_work_left(pq *queue, const config_line *line)
{
    pq_cursor *cursor;
    pq_lag lag = {0};
    if (pq_cursor_open(queue, PQ_CURSOR_FILING, line->cursor, &cursor, NULL) != PQ_OK)
        return false;
    pq_lag_after(queue, pq_cursor_live(cursor, NULL).seq, &lag, NULL);
    pq_cursor_close(cursor);
    return lag.products > 0;
}

static int by_time(const void *a, const void *b)
{
    int64_t first = ((const rules_start *)a)->time, second = ((const rules_start *)b)->time;
    return (first > second) - (first < second);
}

static pq_status copy_for_rules(takeover *self, pq_error *error)
{
    const config *settings = self->settings;
    rules_start *starts = must_alloc(settings->line_count + 1, sizeof *starts);
    size_t count = 0;
    bool all_from_ldm = newest_seq(self->queue) == self->taken.seq;
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++)
        if (line->kind == CONFIG_RULES && (all_from_ldm || !has_work_left(self->queue, line)))
            starts[count++] = (rules_start){line, ldm_pqact_stop(line->rules.file)};
    qsort(starts, count, sizeof *starts, by_time);
    pq_status status = PQ_OK;
    for (size_t i = 0; i < count && status == PQ_OK; i++)
        if ((status = copy_before(self, starts[i].time, error)) == PQ_OK)
            status = move_to_end(self->queue, starts[i].line, error);
    free(starts);
    return status == PQ_OK ? copy_before(self, INT64_MAX, error) : status;
}

static pq_status take(takeover *self, pq_error *error)
{
    const config *settings = self->settings;
    printf("Copying %s products from %s...\n", show_count(self->from.count - self->next).text,
           settings->home->ldm_queue);
    pq_status status = pq_create(settings->queue, &settings->limits, error);
    if (status == PQ_OK || status == PQ_EXISTS)
        status = pq_open(settings->queue, &(pq_options){.no_wait = true}, &self->queue, error);
    if (status == PQ_OK)
        status = copy_for_rules(self, error);
    for (const config_line *line = settings->lines;
         line < settings->lines + settings->line_count && status == PQ_OK; line++)
        if (line->kind == CONFIG_REQUEST && line->protocol == PROTOCOL_LDM)
            status = admin_resume_request(settings, line, &self->from, self->queue, error);
    if (status == PQ_OK)
        status = pq_sync(self->queue, error);
    if (status == PQ_OK)
        self->taken =
            (mark){self->from.entries[self->from.count - 1].inserted, newest_seq(self->queue)};
    pq_close(self->queue);
    if (self->unfit)
        log_warn("%s of them are malformed or too big, and are left out",
                 show_count(self->unfit).text);
    return status;
}

pq_status admin_take_over(const config *settings, pq_error *error)
{
    const char *path = settings->home->ldm_queue;
    if (pq_starts_as_queue(path))
        return PQ_OK;
    char *mark_file = must_format("%s.taken", settings->queue);
    takeover self = {.settings = settings, .taken = read_mark(mark_file)};
    pq_status opened = ldm_queue_file_open(path, &self.from, error), status = PQ_OK;
    if (opened != PQ_OK && opened != PQ_NOT_FOUND)
        log_warn("%s, so its products are not taken over", error->message);
    while (self.next < self.from.count && self.from.entries[self.next].inserted <= self.taken.time)
        self.next++;
    if (self.next < self.from.count && (status = take(&self, error)) == PQ_OK)
        status = write_mark(mark_file, self.taken, error);
    ldm_queue_file_close(&self.from);
    free(mark_file);
    return status;
}
