/* Tells `status` how the watcher is going: which files are not, and why. */
#include "relay/watch/watcher.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/log.h"

#include <stdlib.h>

/* A file is waited for too long if it is open but idle for IDLE, or never comes to rest. */
#define IDLE (10 * SECOND)
#define RESTLESS HOUR

#define BLOCKED_AFTER (2 * SECOND)
#define BLOCKED_AFTER_IN_RUN MINUTE /* a run fills the queue whenever a link is the slower */

static bool is_overdue(const watch_tree *tree, const pending_file *file, int64_t now)
{
    int64_t allowed = MAX(tree->options->settle, tree->options->quiet);
    int64_t written =
        file->looked_at ? file->unchanged : file->due - tree->waiting.delays[file->line];
    if (file->line == PENDING_WRITING && now - written > IDLE)
        return true;
    return now - file->since - RESTLESS > allowed;
}

static void publish_unfinished(watch_tree *tree)
{
    static const pending_line lines[] = {PENDING_WRITING, PENDING_SETTLING, PENDING_QUIETING};
    int64_t now = clock_steady();
    const pending_file *named = NULL;
    uint64_t overdue = 0;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        for (const pending_file *file = TAILQ_FIRST(&tree->waiting.lines[lines[i]]); file;
             file = TAILQ_NEXT(file, link)) {
            bool late = is_overdue(tree, file, now);
            if (!named || (late && !overdue) || (late == !!overdue && file->since < named->since))
                named = file;
            overdue += late;
        }
    }
    char *text =
        named ? must_format("%s, which %s", tree_show(tree, named->path).text,
                            named->line == PENDING_WRITING ? "is open for writing"
                                                           : "has not been left alone long enough")
              : NULL;
    counters_set_awaited(tree->self->row, text ? text : "");
    tree->self->row->files_overdue = overdue;
    free(text);
}

/* It looks at every file that is unfinished, so it is called only now and then. */
static void publish_waiting(watch_tree *tree)
{
    const pending_file *faulty = TAILQ_FIRST(&tree->waiting.lines[PENDING_FAULTY]);
    if (faulty)
        row_set_error(tree->self->row, "%s", faulty->fault);
    publish_unfinished(tree);
}

void watcher_report(watcher *job)
{
    const watch_tree *tree = &job->tree;
    counter_row *row = tree->self->row;
    int64_t now = clock_steady();
    ledger_counts counts = ledger_count(tree->records);
    uint64_t stuck = config_awaits_receipts(tree->options) ? (uint64_t)counts.stuck : 0;
    bool turned = !counts.unsafe != !row->unsafe_since || !stuck != !row->unsafe_stuck;
    row->unsafe = (uint64_t)counts.unsafe + pending_backlog(&tree->waiting);
    if (turned || now >= job->next_publishing) {
        confirm_publish(job->confirming);
        ledger_commit(tree->records, NULL); /* ends the reading */
    }
    row->unsafe_stuck = stuck;
    if (now >= job->next_publishing) {
        publish_waiting(&job->tree);
        job->next_publishing = now + SECOND;
    }
    bool in_run = large_file_is_cut(intake_large_file(job->work));
    bool full =
        job->full_since && now - job->full_since > (in_run ? BLOCKED_AFTER_IN_RUN : BLOCKED_AFTER);
    if (job->finding.missing) {
        row_set_error(row, "%s: %s", tree->options->directory, strerror(job->finding.missing));
    } else if (job->disk_full && !tree->waiting.counts[PENDING_FAULTY]) {
        row_set_error(row, "the disk of the ledger %s is full; make room there", job->ledger_file);
    } else if (full && row->state != ROW_BLOCKED) {
        log_warn(
            "the queue is full of held products: files stay where they are until there is room");
        if (!tree->waiting.counts[PENDING_FAULTY])
            row_set_error(row, "the queue is full of held products, so files are waiting");
    }
    bool blocked = full || job->finding.missing || ledger_is_at_limit(tree->records);
    bool troubled = blocked || job->disk_full || tree->waiting.counts[PENDING_FAULTY] ||
                    tree->waiting.counts[PENDING_UNFIT];
    if (job->troubled && !troubled)
        row_clear_error(row);
    job->troubled = troubled;
    row_set_state(row, blocked ? ROW_BLOCKED : ROW_UP);
    row->files_refused = tree->waiting.counts[PENDING_FAULTY];
    row->backlog = pending_backlog(&tree->waiting);
    if (!job->ready && !discover_is_skipping(&job->finding)) {
        job->ready = true;
        worker_ready(tree->self);
    }
}
