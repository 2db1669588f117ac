#include "relay/store/follow_up.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/thread.h"
#include "relay/common/log.h"
#include "relay/common/set_list.h"
#include "relay/sets/settle.h"
#include "relay/store/commands.h"
#include "relay/store/issuer.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define WAITING_EVERY (2 * SECOND)
#define IDLE_EVERY (10 * SECOND) /* `mirror` may have kept a marker aside */
enum { IDLE_SHARE = 4, WAITING_SHARE = 50 };

struct follow_up {
    filer_options options;
    const config *settings;
    counter_row *row;
    issuer *issuing;
    pthread_t thread;
    int wake_fd;
    _Atomic bool stopping, has_news, has_markers;
    /* The thread's own. */
    catalogue *rows;
    commands *running;
    bool has_adopted;
    int64_t earliest, latest; /* for the next look at the markers */
};

static bool is_configured(const follow_up *job, const char *store)
{
    for (size_t i = 0; i < job->settings->line_count; i++) {
        const config_line *line = &job->settings->lines[i];
        if (line->kind == CONFIG_STORE && !strcmp(line->cursor, store) &&
            !strcmp(line->store.directory, job->options.directory))
            return true;
    }
    return false;
}

/* What was owed by this line under an earlier name=. */
static void adopt(follow_up *job)
{
    for (char *store = owed_next_store(job->rows, ""), *next; store; store = next) {
        if (!is_configured(job, store))
            owed_hand_over(job->rows, store, job->options.line->cursor);
        next = owed_next_store(job->rows, store);
        free(store);
    }
    job->has_adopted = catalogue_commit(job->rows, NULL) == PQ_OK;
}

static void settle(follow_up *job)
{
    int64_t began = clock_steady();
    sets_report report;
    job->has_news = false;
    bool done = sets_settle(&job->options, false, &report, NULL) == PQ_OK;
    if (done) {
        if (report.waiting > job->row->sets_incomplete)
            log_warn("%s", report.shortfall);
        counters_set_short_set(job->row, report.shortfall);
        job->row->sets_incomplete = report.waiting;
    }
    job->has_markers = !done || report.waiting;
    int64_t now = clock_steady(), spent = job->has_markers ? now - began : 0;
    job->earliest = now + IDLE_SHARE * spent;
    job->latest = now + (job->has_markers ? MAX(WAITING_EVERY, WAITING_SHARE * spent) : IDLE_EVERY);
}

static void close_catalogue(follow_up *job)
{
    catalogue_close(job->rows);
    job->rows = NULL;
}

/* The catalogue stays open only while commands follow each other. Its failures are the filer's to
 * report. */
static int64_t take_turn(follow_up *job)
{
    if (job->rows && database_has_moved(catalogue_database(job->rows)))
        close_catalogue(job);
    if (!job->rows)
        catalogue_open(job->options.catalogue, DATABASE_EXISTING, &job->rows, NULL);
    if (job->rows && !job->has_adopted)
        adopt(job);
    if (clock_steady() >= (job->has_news ? job->earliest : job->latest))
        settle(job);
    int64_t next = job->rows ? commands_step(job->running, job->rows) : clock_steady() + SECOND;
    if (job->rows && (catalogue_commit(job->rows, NULL) != PQ_OK || commands_fd(job->running) < 0))
        close_catalogue(job);
    return MIN(next, job->has_news ? job->earliest : job->latest);
}

static void *follow(void *argument)
{
    follow_up *job = argument;
    job->running = commands_new(job->options.line, job->row);
    while (!job->stopping) {
        int64_t next = take_turn(job), wait = MAX(next - clock_steady(), 0);
        struct pollfd events[] = {{job->wake_fd, POLLIN, 0},
                                  {job->rows ? commands_fd(job->running) : -1, POLLIN, 0}};
        poll(events, COUNT_OF(events), (int)(wait / MILLISECOND) + 1);
        eventfd_read(job->wake_fd, &(eventfd_t){0});
    }
    commands_free(job->running, job->rows);
    close_catalogue(job);
    return NULL;
}

static void release(follow_up *job)
{
    close(job->wake_fd);
    issuer_free(job->issuing);
    free(job);
}

pq_status follow_up_start(worker *self, const filer_options *options, follow_up **made,
                          pq_error *error)
{
    follow_up *job = must_alloc(1, sizeof *job);
    job->options = *options;
    job->options.context = job->issuing = issuer_new(self->config, self->queue);
    job->settings = self->config;
    job->row = self->row;
    job->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pq_status status = job->wake_fd < 0 ? error_system(error, "cannot start filing")
                                        : thread_start(&job->thread, follow, job, error);
    if (status == PQ_OK)
        *made = job;
    else
        release(job);
    return status;
}

void follow_up_stop(follow_up *job)
{
    if (!job)
        return;
    job->stopping = true;
    eventfd_write(job->wake_fd, 1);
    pthread_join(job->thread, NULL);
    release(job);
}

pq_status follow_up_take(follow_up *job, const pq_product *product, pq_error *error)
{
    const pq_info *info = &product->info;
    uint64_t list, part;
    if (checksum_of(product->content, info->size) != info->checksum)
        return error_set(error, PQ_DAMAGED, "the list for %s fails its checksum", info->id);
    if (!set_part_read(product, &list, &part)) {
        log_warn("passing over a malformed list of members for %s", info->id);
        return PQ_OK;
    }
    catalogue *rows;
    pq_status status = catalogue_open(job->options.catalogue, DATABASE_CREATE, &rows, error);
    if (status != PQ_OK)
        return status;
    owed_put_part(rows, job->options.line->cursor, list, part, product->content, info->size);
    status = database_sync(catalogue_database(rows), error);
    catalogue_close(rows);
    return status;
}

void follow_up_note(follow_up *job, const filer_counts *counts)
{
    bool is_news = counts->held || (counts->products && job->has_markers);
    if (is_news)
        job->has_news = true;
    if (is_news || (counts->products && job->options.line->store.on_file.words))
        eventfd_write(job->wake_fd, 1);
}
