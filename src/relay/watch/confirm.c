#include "relay/watch/confirm.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "pq/events.h"
#include "relay/common/log.h"
#include "relay/status/where/where.h"
#include "relay/watch/ask.h"
#include "relay/watch/delivery.h"

#include <errno.h>
#include <stdlib.h>

enum { READ_AT_ONCE = 2048 };
#define READ_PAUSE (50 * MILLISECOND)
#define READ_RETRY SECOND

struct confirmer {
    watch_tree *tree;
    receipts *store, *lookup; /* the second is for use while the first is being read */
    pq_events *news;
    uint64_t durable;
    delivery *holds; /* while the store is being read */
    int64_t mark;
    size_t left;         /* to read in this step */
    bool unread, failed; /* the store may have news; it could not be read */
    int64_t next_read, next_ask;
};

pq_status confirm_open(watch_tree *tree, confirmer **opened, pq_error *error)
{
    worker *self = tree->self;
    confirmer *work = *opened = must_alloc(1, sizeof *work);
    *work = (confirmer){.tree = tree,
                        .store = receipts_open(self->config->queue, self->queue),
                        .lookup = receipts_open(self->config->queue, self->queue),
                        .mark = ledger_when(tree->records, LEDGER_RECEIPTS_READ),
                        .unread = true};
    return pq_events_open(self->queue, PQ_EVENT_RECEIPTS, &work->news, error);
}

void confirm_close(confirmer *work)
{
    if (!work)
        return;
    pq_events_close(work->news);
    receipts_close(work->store);
    receipts_close(work->lookup);
    free(work);
}

int confirm_fd(const confirmer *work)
{
    return work->unread ? -1 : pq_events_fd(work->news);
}

/* One that cannot be looked at may be; one that is gone is not. */
static bool is_of_own_file(watch_tree *tree, const receipt *entry)
{
    struct stat file;
    if (!entry->inode)
        return false;
    if (!tree_stat(tree, entry->id, &file))
        return !tree_is_missing(errno);
    return receipt_may_be_of_inode(entry, file.st_ino, nanoseconds(file.st_ctim));
}

static bool withdraw(watch_tree *tree, ledger_row *row, const receipt *entry)
{
    if (!confirmations_drop(&row->receipts, entry->archive))
        return false;
    if (config_awaits_receipts(tree->options))
        log_warn("%s no longer has %s%s", entry->relay, tree_show(tree, row->path).text,
                 row->gone ? ", which is gone from here" : "");
    row->ask = 0;
    return true;
}

/* An earlier version may have had these bytes, and been replaced in the archive since. So a receipt
 * must be for this signature, while a withdrawal need not. */
static bool apply(confirmer *work, ledger_row *row, const receipt *entry)
{
    watch_tree *tree = work->tree;
    if (!row->hashed || memcmp(row->digest, entry->digest, PQ_DIGEST_MAX) != 0)
        return false;
    if (entry->kind == RECEIPT_WITHDRAWN)
        return withdraw(tree, row, entry);
    if (memcmp(row->signature, entry->signature, PQ_SIGNATURE_SIZE) != 0)
        return false;
    if (entry->kind == RECEIPT_FILED)
        confirmations_add(&row->receipts, &tree->options->confirm, entry,
                          is_of_own_file(tree, entry));
    bool was_stuck = row->stuck;
    if (was_stuck || (entry->kind == RECEIPT_REASON && !row->safe))
        row->stuck = ask_is_stuck(work->lookup, row);
    return entry->kind == RECEIPT_FILED || row->stuck != was_stuck;
}

/* Noting the delivery along with the receipt spares the row a write. */
static void put_row(confirmer *work, ledger_row *row)
{
    if (row->state == LEDGER_QUEUED &&
        (work->holds || delivery_open(work->tree, work->durable, &work->holds, NULL) == PQ_OK))
        delivery_settle(work->holds, row);
    ledger_put(work->tree->records, row);
}

static bool note_entry(void *context, const receipt *entry)
{
    confirmer *work = context;
    watch_tree *tree = work->tree;
    bool ours = entry->feed_mask == tree->feed.mask &&
                (entry->feed_mask || !strcmp(entry->feed, tree->feed.name));
    ledger_row row;
    if (entry->kind != RECEIPT_QUESTION && (ours || entry->kind == RECEIPT_WITHDRAWN) &&
        ledger_get(tree->records, entry->id, &row) && apply(work, &row, entry))
        put_row(work, &row);
    return --work->left;
}

bool confirm_catch_up(confirmer *work)
{
    int64_t before = work->mark;
    pq_error error;
    pq_events_arm(work->news);
    work->left = READ_AT_ONCE;
    bool more = receipts_read(work->store, &work->mark, note_entry, work);
    delivery_close(work->holds);
    work->holds = NULL;
    bool failed = receipts_commit(work->store, &error) != PQ_OK;
    receipts_commit(work->lookup, NULL);
    if (failed && !work->failed)
        log_warn("%s; no file is confirmed meanwhile", error.message);
    if (work->mark != before)
        ledger_set_when(work->tree->records, LEDGER_RECEIPTS_READ, work->mark);
    work->failed = failed;
    work->unread = more || failed;
    work->next_read = clock_steady() + (failed ? READ_RETRY : more ? 0 : READ_PAUSE);
    return !work->unread;
}

int64_t confirm_step(confirmer *work, bool rung, uint64_t durable)
{
    int64_t now = clock_steady();
    work->durable = durable;
    work->unread |= rung;
    if (work->unread && now >= work->next_read)
        confirm_catch_up(work);
    bool behind = work->unread && work->next_read <= clock_steady();
    if (now >= work->next_ask && !behind)
        work->next_ask = ask_step(work->tree, work->store);
    return MIN(work->unread ? work->next_read : INT64_MAX, work->next_ask);
}

void confirm_publish(confirmer *work)
{
    watch_tree *tree = work->tree;
    counter_row *counts = tree->self->row;
    ledger_row row;
    bool any = ledger_first(tree->records, LEDGER_OLDEST_UNSAFE, &row);
    counts->unsafe_since = any ? (uint64_t)row.since : 0;
    shown_path oldest = any ? tree_show(tree, row.path) : (shown_path){""};
    char *stuck = NULL;
    if (ledger_first(tree->records, LEDGER_OLDEST_STUCK, &row)) {
        char *reason = where_reason(work->lookup, tree->options, &row);
        stuck = must_format("%.150s: %s", row.path, reason);
        free(reason);
        receipts_commit(work->lookup, NULL);
    }
    counters_set_unsafe(counts, oldest.text, stuck ? stuck : "");
    free(stuck);
}
