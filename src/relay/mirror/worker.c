#include "relay/mirror/worker.h"

#include "base/bytes.h"
#include "base/text.h"
#include "base/units.h"
#include "relay/common/log.h"
#include "relay/mirror/mirror.h"
#include "relay/mirror/triggers.h"
#include "relay/status/mirror/mirrors.h"

#include <poll.h>

#define LOOK_EVERY (500 * MILLISECOND)
#define PUBLISH_EVERY (200 * MILLISECOND)
#define RETRY_AWAY MINUTE /* at most, as is the next */
#define RETRY_FAILED HOUR
enum { FILES_LOGGED = 100 }; /* of each kind, in a pass */

typedef struct mirror_line {
    worker *self;
    bool is_interrupted; /* by a stop; or by a reload, which a pass's config does not outlast */
    mirror_view view;
    int64_t published;
    int64_t troubled_since; /* by clock_steady(); 0 after a pass in which nothing failed */
    char first_failed[PQ_ID_MAX + 1];
    /* Of the pass under way. */
    mirror_counts counted;
    uint64_t logged[MIRROR_FAILED + 1];
    char failed_names[sizeof(mirror_view){0}.failed_names];
} mirror_line;

static bool is_interrupted(void *context)
{
    mirror_line *job = context;
    return job->is_interrupted = job->is_interrupted || worker_check(job->self) != WORKER_GO_ON;
}

static void publish(mirror_line *job)
{
    job->published = clock_steady();
    job->self->row->backlog = job->view.files_left;
    mirror_view_publish(job->self->counters, job->self->row, &job->view);
}

static uint64_t excess(uint64_t more, uint64_t less)
{
    return more > less ? more - less : 0;
}

static void note_progress(void *context, const mirror_counts *counts)
{
    mirror_line *job = context;
    counter_row *row = job->self->row;
    mirror_view *view = &job->view;
    row->products += excess(counts->fetched, job->counted.fetched);
    row->bytes += excess(counts->received, job->counted.received);
    row->mended += excess(counts->mended, job->counted.mended);
    job->counted = *counts;
    if (!view->fetching_since && (counts->received || counts->fetched))
        view->fetching_since = clock_steady();
    view->files_done = counts->fetched;
    view->files_left = excess(counts->wanted, counts->fetched + counts->failed);
    view->bytes_done = counts->received;
    view->bytes_left = excess(counts->wanted_bytes, counts->received);
    if (clock_steady() - job->published >= PUBLISH_EVERY)
        publish(job);
}

static void note_file(void *context, mirror_event event, const char *id, const char *reason)
{
    mirror_line *job = context;
    bool is_logged = job->logged[event]++ < FILES_LOGGED;
    if (event == MIRROR_MENDED) {
        text_copy(job->view.last_mended, sizeof job->view.last_mended, id);
        job->view.last_mended_time = clock_wall();
        if (is_logged)
            log_warn("mended %s", id);
        return;
    }
    size_t used = strlen(job->failed_names), room = sizeof job->failed_names - used;
    if (!used)
        text_copy(job->first_failed, sizeof job->first_failed, id);
    if (!used || strlen(id) + strlen(reason) + sizeof ",  ()" <= room)
        snprintf(job->failed_names + used, room, "%s%s (%s)", used ? ", " : "", id, reason);
    if (is_logged)
        log_error("%s: %s", id, reason);
}

static pq_status call_peer(mirror_line *job, mirror_counts *counts, pq_error *error)
{
    const config *settings = job->self->config;
    const config_line *line = job->self->line;
    mirror_job pass = {.peer = {.where = line->link.peer,
                                .key = line->link.key,
                                .secret = settings->secret,
                                .name = line->link.name,
                                .streams = line->link.streams,
                                .compress = line->link.compress,
                                .rate = line->link.rate,
                                .timeout = line->link.timeout,
                                .stopped = is_interrupted,
                                .context = job},
                       .wanted = {.feeds = line->feeds, .pattern = line->pattern},
                       .progress = note_progress,
                       .found = note_file,
                       .context = job};
    /* Passes take turns at an archive, and a silent peer must not use up those of the others. */
    pq_status status = link_ping(&pass.peer, NULL, error);
    if (status == PQ_NOT_FOUND || status == PQ_INTERRUPTED)
        return status;
    job->view.is_running = true;
    publish(job);
    return mirror_run(settings, &pass, counts, error);
}

static void note_end(mirror_line *job, const mirror_counts *counts, int64_t began)
{
    mirror_view *view = &job->view;
    if (counts->fetched || counts->failed || *view->error || !view->ended)
        log_info("%s fetched (%s), %s mended, %s failed", show_amount(counts->fetched, "file").text,
                 show_size(counts->bytes).text, show_count(counts->mended).text,
                 show_count(counts->failed).text);
    *view->error = '\0';
    view->is_away = false;
    view->began = began;
    view->ended = clock_wall();
    view->failed = counts->failed;
    text_copy(view->failed_names, sizeof view->failed_names, job->failed_names);
}

static void note_error(mirror_line *job, pq_status status, const pq_error *error)
{
    mirror_view *view = &job->view;
    if (strncmp(view->error, error->message, sizeof view->error - 1) != 0)
        log_warn("%s", error->message);
    text_copy(view->error, sizeof view->error, error->message);
    view->is_away = status == PQ_NOT_FOUND;
    job->self->row->failures++;
}

static void run_pass(mirror_line *job)
{
    mirror_view *view = &job->view;
    mirror_counts counts = job->counted = (mirror_counts){0};
    memset(job->logged, 0, sizeof job->logged);
    *job->failed_names = *job->first_failed = '\0';
    int64_t began = clock_wall();
    pq_error error;
    pq_status status = call_peer(job, &counts, &error);
    note_progress(job, &counts);
    if (status == PQ_OK)
        note_end(job, &counts, began);
    else if (!job->is_interrupted)
        note_error(job, status, &error);
    view->is_running = false;
    view->fetching_since = 0;
    view->files_done = view->files_left = view->bytes_done = view->bytes_left = 0;
}

/* What has failed is tried again at growing intervals. So is what a gap took, since the peer may
 * not have had it yet. */
static int64_t choose_pause(mirror_line *job, int64_t last_gap)
{
    const mirror_view *view = &job->view;
    int64_t every = job->self->line->link.every, pause = every, now = clock_steady();
    if (!*view->error && !view->failed)
        job->troubled_since = 0;
    else if (!job->troubled_since)
        job->troubled_since = now;
    if (job->troubled_since)
        pause = MIN(now - job->troubled_since, view->is_away ? RETRY_AWAY : RETRY_FAILED);
    if (last_gap && last_gap <= clock_wall())
        pause = MIN(pause, 2 * (clock_wall() - last_gap));
    /* Another file may have gone bad meanwhile, which would leave the triggers as they were. */
    if (job->counted.mended)
        pause = 0;
    return MIN(MAX(pause, SECOND), every);
}

static bool is_triggered(mirror_line *job, const mirror_triggers *before)
{
    mirror_triggers now = mirror_triggers_read(job->self, "");
    return now.last_gap != before->last_gap || (now.archives && now.archives != before->archives);
}

/* Triggers count only after `least`, so that a stream of them does not keep both ends comparing.
 * When a file that failed here comes by another way, a pass takes back the fault. */
static void rest(mirror_line *job, const mirror_triggers *before, int64_t least)
{
    int64_t began = clock_steady(), pause = choose_pause(job, before->last_gap);
    uint64_t failed = mirror_triggers_read(job->self, job->first_failed).archives;
    job->view.next = clock_wall() + MIN(pause, INT64_MAX / 2);
    publish(job);
    struct pollfd news = {.fd = job->self->signal_fd, .events = POLLIN};
    for (int64_t rested; !is_interrupted(job) && (rested = clock_steady() - began) < pause;) {
        poll(&news, 1, (int)(MIN(pause - rested, LOOK_EVERY) / MILLISECOND) + 1);
        if (rested < least - LOOK_EVERY)
            continue;
        if (is_triggered(job, before) ||
            (*job->first_failed &&
             mirror_triggers_read(job->self, job->first_failed).archives != failed)) {
            job->troubled_since = 0;
            return;
        }
    }
}

pq_status mirror_worker(worker *self, pq_error *error)
{
    (void)error;
    mirror_line job = {.self = self};
    while (worker_check(self) != WORKER_STOP) {
        job.is_interrupted = false;
        job.view.peer = endpoint_show(&self->line->link.peer);
        publish(&job);
        mirror_triggers before = mirror_triggers_read(self, "");
        int64_t began = clock_steady();
        run_pass(&job);
        rest(&job, &before, job.counted.fetched ? 0 : MIN(clock_steady() - began, MINUTE));
    }
    return PQ_OK;
}
