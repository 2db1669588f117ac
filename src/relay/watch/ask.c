#include "relay/watch/ask.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/filing/medium/shelf.h"
#include "relay/link/receipts/questions.h"

#include <errno.h>
#include <stdlib.h>

/* A backlog further on must not double the work of every relay. */
enum { STEP = 256 };
#define PAUSE (500 * MILLISECOND)
#define STEP_TIME (100 * MILLISECOND)
#define WAIT_MOST HOUR /* if the line awaits receipts; else the waits grow without end */

/* With too few archives, all answer with receipts, and nobody has a reason to give. */
bool ask_is_stuck(receipts *store, const ledger_row *row)
{
    receipt_reason reason = receipts_reason(store, row->path, row->signature).reason;
    return reason >= REASON_TOO_OLD ||
           (reason == REASON_NOT_ARRIVED && ledger_row_is_overdue(row)) ||
           (!reason && row->receipts.count && row->state != LEDGER_QUEUED &&
            clock_wall() - row->time >= 2 * ASK_PATIENCE);
}

static bool must_stop(void *tree)
{
    worker *self = ((watch_tree *)tree)->self;
    self->row->busy_since = (uint64_t)clock_steady();
    return worker_check(self) == WORKER_STOP;
}

/* Format 1 kept only the checksum of what was sent. */
static void hash_again(watch_tree *tree, ledger_row *row)
{
    pq_info info = tree_describe(tree, row->path, (uint64_t)row->seen.size, row->version);
    ledger_commit(tree->records, NULL); /* `resend` must not wait for this */
    shelf_file content = {.status.st_size = row->seen.size, .fd = tree_open(tree, row->path)};
    if (shelf_hash(&content, &info, must_stop, tree) == 0 && info.checksum == row->checksum)
        ledger_row_set_hashes(row, &info);
    shelf_close(&content);
}

/* Sets when it is next due. False if there is nothing to ask. */
static bool review(watch_tree *tree, receipts *store, ledger_row *row)
{
    bool awaited = config_awaits_receipts(tree->options);
    int64_t now = clock_wall(), wait = MAX(now - MAX(row->time, tree->asking_since), ASK_PATIENCE);
    row->ask = now + (awaited ? MIN(wait, WAIT_MOST) : wait);
    if (!tree_stat(tree, row->path, &(struct stat){0}) && tree_is_missing(errno)) {
        row->gone = now;
        return false;
    }
    if (!row->hashed && awaited && !tree->options->confirm.next_hop)
        hash_again(tree, row);
    row->stuck = tree->options->confirm.next_hop || (row->hashed && ask_is_stuck(store, row));
    return row->hashed;
}

static receipt question_about(const watch_tree *tree, const ledger_row *row)
{
    pq_info info =
        tree_describe(tree, must_copy(row->path), (uint64_t)row->seen.size, row->version);
    memcpy(info.signature, row->signature, PQ_SIGNATURE_SIZE);
    memcpy(info.digest, row->digest, PQ_DIGEST_MAX);
    receipt question = receipt_about(RECEIPT_QUESTION, &info, tree->self->config->name);
    question.time = row->since;
    return question;
}

void ask_anew(watch_tree *tree)
{
    if (!config_awaits_receipts(tree->options))
        return;
    tree->asking_since = clock_wall();
    ledger_ask_all(tree->records);
}

int64_t ask_step(watch_tree *tree, receipts *store)
{
    receipt *questions = must_alloc(STEP, sizeof *questions);
    size_t count = 0;
    int64_t began = clock_steady();
    ledger_row row;
    bool any = true;
    for (int i = 0; i < STEP && clock_steady() - began < STEP_TIME; i++) {
        if (!(any = ledger_first(tree->records, LEDGER_NEXT_ASKED, &row)) || row.ask > clock_wall())
            break;
        bool worth_asking = review(tree, store, &row);
        ledger_put(tree->records, &row);
        if (worth_asking && !row.safe)
            questions[count++] = question_about(tree, &row);
    }
    pq_error error;
    receipts_commit(store, NULL);
    if (count && ledger_commit(tree->records, NULL) == PQ_OK &&
        questions_ask(tree->self->config, store, questions, count, &error) != PQ_OK)
        log_warn("cannot ask about unconfirmed files: %s", error.message);
    while (count)
        free((char *)questions[--count].id);
    free(questions);
    return clock_steady() + (any ? PAUSE : ASK_PATIENCE);
}
