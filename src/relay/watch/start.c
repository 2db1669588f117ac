/* A watcher's start and end: its ledger, squared with the queue, and its parts. */
#include "relay/watch/overlap.h"
#include "relay/watch/watcher.h"

#include "base/alloc.h"
#include "base/file_system.h"
#include "base/io.h"
#include "base/units.h"
#include "pq/reader.h"
#include "relay/common/log.h"
#include "relay/watch/ask.h"

#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

static pq_status attach_ledger(watcher *job, pq_error *error)
{
    pq_reader *reader = NULL;
    pq_status status = pq_reader_new(job->tree.self->queue, NULL, 0, &reader, error);
    if (status == PQ_OK)
        status = pq_reader_seek_time(reader, INT64_MAX, error);
    if (status == PQ_OK) {
        pq_position newest = pq_reader_position(reader);
        job->newest = newest.seq;
        uint64_t doubtful = ledger_attach(job->tree.records, &newest);
        if (doubtful)
            log_info("%s files may be missing from the queue, and are offered to it again",
                     show_count(doubtful).text);
    }
    pq_reader_close(reader);
    return status;
}

/* from=now must not skip the files that wait when a ledger is lost. So an empty file, which is not
 * named like the ledger, says that the line has begun. */
static char *began_path(const char *ledger_file)
{
    const char *suffix = strrchr(ledger_file, '.');
    return must_format("%.*s.began%s", (int)(suffix - ledger_file), ledger_file,
                       strchr(suffix, '-'));
}

static pq_status remember_start(watcher *job, pq_status opening, pq_error *error)
{
    char *path = began_path(job->ledger_file);
    ledger *records = job->tree.records;
    if (records && !ledger_when(records, LEDGER_BEGAN) && access(path, F_OK) == 0) {
        log_warn("the ledger is new, but this line has run before (%s says so): every file is "
                 "sent, despite from=now",
                 path);
        ledger_set_when(records, LEDGER_SCANNED, clock_wall());
    }
    if (records && !ledger_when(records, LEDGER_BEGAN)) /* committed before the file says so */
        ledger_set_when(records, LEDGER_BEGAN, clock_wall());
    pq_status status = records ? ledger_commit(records, error) : opening;
    if ((status == PQ_OK || status == PQ_DAMAGED) && !job->disk_full) {
        int fd = open_own_file(path, 0);
        if (fd < 0 && status == PQ_OK)
            status = error_system(error, "cannot make %s", path);
        close_quietly(fd);
    }
    free(path);
    return status;
}

static pq_status open_ledger(watcher *job, pq_error *error)
{
    const char *path = job->ledger_file;
    pq_status status = ledger_open(path, job->disk_full ? DATABASE_IN_MEMORY : DATABASE_CREATE,
                                   &job->tree.options->confirm, &job->tree.records, error);
    if (job->tree.self->line->from.kind == FROM_NOW)
        status = remember_start(job, status, error);
    job->ledger_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (status == PQ_OK && inotify_add_watch(job->ledger_fd, path, IN_ATTRIB) < 0)
        log_warn("cannot watch %s, so \"pqrelay resend\" takes effect only at a reload", path);
    return status == PQ_OK ? attach_ledger(job, error) : status;
}

pq_status watcher_open(watcher *job, pq_error *error)
{
    watch_tree *tree = &job->tree;
    worker *self = tree->self;
    pending_init(&tree->waiting, tree->options->settle, tree->options->quiet);
    job->work = intake_new(tree, &job->finding.arrivals);
    pq_status status = feed_parse(self->line->feeds, &tree->feed, error);
    if (status == PQ_OK)
        status = filter_compile(tree->options, &tree->paths, error);
    if (status == PQ_OK)
        status = pq_events_open(self->queue, PQ_EVENT_ROOM, &job->room, error);
    if (status == PQ_OK)
        status = pq_sync_fd(self->queue, &job->sync_fd, error);
    if (status == PQ_OK)
        status = open_ledger(job, error);
    if (status == PQ_OK)
        status = confirm_open(tree, &job->confirming, error);
    if (status == PQ_OK) {
        if (!job->disk_full)
            ask_anew(tree);
        discover_init(&job->finding, tree);
    }
    return status;
}

void watcher_close(watcher *job)
{
    intake_free(job->work);
    confirm_close(job->confirming);
    if (job->finding.tree)
        discover_clear(&job->finding);
    pq_events_close(job->room);
    ledger_close(job->tree.records);
    close_quietly(job->ledger_fd);
    tree_rest(&job->tree);
    pending_clear(&job->tree.waiting);
    filter_free(&job->tree.paths);
    overlaps_free(&job->tree);
}
