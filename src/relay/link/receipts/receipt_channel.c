#include "relay/link/receipts/receipt_channel.h"

#include "base/alloc.h"

#include <stdlib.h>
#include <sys/eventfd.h>

void batch_list_add(batch_list *list, receipt_batch *batch)
{
    batch->next = NULL;
    *(list->first ? &list->last->next : &list->first) = batch;
    list->last = batch;
    list->count++;
}

receipt_batch *batch_list_take(batch_list *list)
{
    receipt_batch *batch = list->first;
    if (batch) {
        list->first = batch->next;
        list->count--;
    }
    return batch;
}

bool batch_next(const receipt_batch *batch, size_t *at, receipt *entry)
{
    size_t size = receipt_decode(batch->entries + *at, batch->size - *at, entry);
    *at += size;
    return size;
}

/* PQ_INVALID: a peer's pattern passed the match limit. A subscriber still answers for what it filed
 * when it had another part. */
static pq_status judge(const link_scope *scope, const receipt *entry, bool questions)
{
    if (entry->kind < RECEIPT_FILED || entry->kind > RECEIPT_REASON ||
        (entry->kind == RECEIPT_QUESTION) != questions)
        return PQ_AGAIN;
    pq_info info = receipt_info(entry);
    pq_status status = PQ_OK;
    for (size_t i = 0; i < COUNT_OF(scope->selections) && status == PQ_OK; i++)
        status = questions ? selector_judge(scope->selections[i], &info)
                           : selector_judge_undivided(scope->selections[i], &info);
    if (status == PQ_OK && scope->accepted && !grant_admits(scope->accepted, &info))
        return PQ_AGAIN;
    return status;
}

/* Drops what the link may not carry in this direction. False: the batch is not to be used. */
static bool filter(receipt_batch *batch, const link_scope *scope, bool questions)
{
    size_t at = 0, kept = 0;
    receipt entry;
    for (size_t start = 0; batch_next(batch, &at, &entry); start = at) {
        pq_status status = judge(scope, &entry, questions);
        if (status == PQ_INVALID)
            return false;
        if (status != PQ_OK)
            continue;
        memmove(batch->entries + kept, batch->entries + start, at - start);
        kept += at - start;
    }
    bool whole = at == batch->size;
    batch->size = kept;
    return whole;
}

static bool resume(usw_mailbox *mailbox, int64_t *mark)
{
    receipt_channel *self = (receipt_channel *)mailbox;
    pthread_mutex_lock(&self->lock);
    bool resumed = self->resumed;
    *mark = self->resume_mark;
    pthread_mutex_unlock(&self->lock);
    return resumed;
}

static void start(usw_mailbox *mailbox, int64_t mark)
{
    receipt_channel *self = (receipt_channel *)mailbox;
    pthread_mutex_lock(&self->lock);
    self->started = true;
    self->read_mark = mark;
    pthread_mutex_unlock(&self->lock);
    eventfd_write(self->wake_fd, 1);
}

static bool put(usw_mailbox *mailbox, usw_blob entries, int64_t mark)
{
    receipt_channel *self = (receipt_channel *)mailbox;
    receipt_batch *batch = must_resize(NULL, 1, sizeof *batch);
    batch->mark = mark;
    batch->size = entries.size;
    if (entries.size)
        memcpy(batch->entries, entries.bytes, entries.size);
    if (!filter(batch, &self->scope, !self->sends_products)) {
        free(batch);
        return false;
    }
    pthread_mutex_lock(&self->lock);
    batch_list_add(&self->in, batch);
    pthread_mutex_unlock(&self->lock);
    eventfd_write(self->wake_fd, 1);
    return true;
}

static uint64_t stored(usw_mailbox *mailbox)
{
    receipt_channel *self = (receipt_channel *)mailbox;
    pthread_mutex_lock(&self->lock);
    uint64_t count = self->stored;
    pthread_mutex_unlock(&self->lock);
    return count;
}

static bool get(usw_mailbox *mailbox, usw_blob *entries, int64_t *mark)
{
    receipt_channel *self = (receipt_channel *)mailbox;
    free(self->in_hand);
    pthread_mutex_lock(&self->lock);
    receipt_batch *batch = self->in_hand = batch_list_take(&self->out);
    bool drained = !self->out.count;
    pthread_mutex_unlock(&self->lock);
    if (!batch)
        return false;
    if (drained)
        eventfd_write(self->wake_fd, 1);
    bool usable = filter(batch, &self->scope, self->sends_products);
    *entries = (usw_blob){batch->entries, usable ? batch->size : 0};
    *mark = batch->mark;
    return true;
}

receipt_channel *receipt_channel_new(const char *name, bool sends_products, link_scope scope,
                                     int wake_fd)
{
    receipt_channel *self = must_alloc(1, sizeof *self);
    self->mailbox = (usw_mailbox){resume, start, put, stored, get};
    self->name = must_copy(name);
    self->sends_products = sends_products;
    self->scope = scope;
    self->wake_fd = wake_fd;
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

void receipt_channel_free(receipt_channel *channel)
{
    while (channel->in.first)
        free(batch_list_take(&channel->in));
    while (channel->out.first)
        free(batch_list_take(&channel->out));
    pthread_mutex_destroy(&channel->lock);
    free(channel->in_hand);
    free(channel->name);
    free(channel);
}
