#include "relay/link/receipts/receipt_pump.h"

#include "base/alloc.h"
#include "base/thread.h"
#include "pq/events.h"
#include "relay/common/log.h"
#include "relay/link/receipts/questions.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Between rounds, so that entries gather into batches; and after a failure. */
enum { PAUSE_MS = 30, RETRY_MS = 1000 };
#define RESERVE_EVERY MINUTE

struct receipt_pump {
    int wake_fd, news_fd; /* the thread's, and the loop's */
    pthread_t thread;
    bool running;

    /* The loop's. */
    worker *self;
    bool news, shown_failing;

    /* The thread's. */
    receipts *store;
    pq_events *waiter;
    routes *table;
    receipt_channel *channels;
    int64_t reserve_at;

    /* Shared. */
    pthread_mutex_t lock;
    bool stopping;
    receipt_channel *new_channels;
    routes *new_table;
    pq_error failure;
};

/* Whether the peer can be asked is kept for questions that come while it is away. */
static pq_status resume(receipt_pump *pump, receipt_channel *channel, pq_error *error)
{
    receipt_link link = receipts_link(pump->store, channel->name);
    if (link.too_old != channel->too_old)
        receipts_set_link(pump->store, channel->name, (receipt_link){0, channel->too_old});
    pq_status status = receipts_commit(pump->store, error);
    pthread_mutex_lock(&channel->lock);
    channel->resumed = status == PQ_OK;
    channel->resume_mark = link.mark;
    pthread_mutex_unlock(&channel->lock);
    eventfd_write(pump->news_fd, 1);
    return status;
}

/* The entries, the answers and the mark are one commit. */
static pq_status store_batch(receipt_pump *pump, const receipt_channel *channel,
                             const receipt_batch *batch, pq_error *error)
{
    receipt *entries = must_resize(NULL, batch->size / RECEIPT_FIXED_SIZE + 1, sizeof *entries);
    size_t count = 0;
    for (size_t at = 0; batch_next(batch, &at, &entries[count]);)
        count += channel->sends_products || receipts_is_news(pump->store, &entries[count]);
    if (!channel->sends_products)
        questions_answer(pump->table, pump->store, entries, count);
    for (size_t i = 0; i < count; i++)
        receipts_add(pump->store, &entries[i]);
    free(entries);
    receipts_set_link(pump->store, channel->name, (receipt_link){.mark = batch->mark});
    return receipts_commit(pump->store, error);
}

static pq_status store_batches(receipt_pump *pump, receipt_channel *channel, unsigned count,
                               pq_error *error)
{
    for (unsigned i = 0; i < count; i++) {
        pq_status status = store_batch(pump, channel, channel->in.first, error);
        if (status != PQ_OK)
            return status;
        pthread_mutex_lock(&channel->lock);
        free(batch_list_take(&channel->in));
        channel->stored++;
        pthread_mutex_unlock(&channel->lock);
    }
    if (count)
        eventfd_write(pump->news_fd, 1);
    return PQ_OK;
}

static bool add_to_batch(void *context, const receipt *entry)
{
    receipt_batch *batch = context;
    batch->size += receipt_encode(entry, batch->entries + batch->size);
    return batch->size + RECEIPT_SIZE_MAX <= sizeof batch->entries;
}

static pq_status read_batches(receipt_pump *pump, receipt_channel *channel, unsigned room,
                              pq_error *error)
{
    for (bool more = true; more && room; room--) {
        receipt_batch *batch = must_resize(NULL, 1, sizeof *batch);
        batch->size = 0;
        more = (channel->sends_products ? receipts_read_questions : receipts_read)(
            pump->store, &channel->read_mark, add_to_batch, batch);
        batch->mark = channel->read_mark;
        if (!batch->size) {
            free(batch);
            break;
        }
        pthread_mutex_lock(&channel->lock);
        batch_list_add(&channel->out, batch);
        pthread_mutex_unlock(&channel->lock);
        eventfd_write(pump->news_fd, 1);
    }
    return receipts_commit(pump->store, error);
}

/* What the store has can still go out while a full disk lets nothing in. */
static void serve(receipt_pump *pump, receipt_channel *channel, pq_error *failure)
{
    pthread_mutex_lock(&channel->lock);
    unsigned arrived = channel->in.count;
    unsigned room = channel->started ? USW_EXCHANGE_WINDOW - channel->out.count : 0;
    pthread_mutex_unlock(&channel->lock);
    if (!channel->resumed && resume(pump, channel, failure) != PQ_OK)
        return;
    store_batches(pump, channel, arrived, failure);
    read_batches(pump, channel, room, failure);
}

static bool is_closed(receipt_channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    bool closed = channel->closed;
    pthread_mutex_unlock(&channel->lock);
    return closed;
}

/* False: the thread is to stop. */
static bool take_changes(receipt_pump *pump)
{
    receipt_channel **link = &pump->channels;
    for (receipt_channel *channel; (channel = *link);) {
        if (is_closed(channel)) {
            *link = channel->next;
            receipt_channel_free(channel);
        } else {
            link = &channel->next;
        }
    }
    pthread_mutex_lock(&pump->lock);
    *link = pump->new_channels;
    pump->new_channels = NULL;
    routes *table = pump->new_table;
    pump->new_table = NULL;
    bool stopping = pump->stopping;
    pthread_mutex_unlock(&pump->lock);
    if (table) {
        routes_free(pump->table);
        pump->table = table;
    }
    return !stopping;
}

static void tell_failure(receipt_pump *pump, const pq_error *failure)
{
    if (failure->status == pump->failure.status)
        return;
    if (failure->status != PQ_OK)
        log_warn("%s; receipts wait until that is put right", failure->message);
    pthread_mutex_lock(&pump->lock);
    pump->failure = *failure;
    pthread_mutex_unlock(&pump->lock);
    eventfd_write(pump->news_fd, 1);
}

/* Not soon after a failure, when the room that was given up is needed. */
static void keep_reserve(receipt_pump *pump, bool failed)
{
    int64_t now = clock_steady();
    if (!pump->table->removes || (!failed && now < pump->reserve_at))
        return;
    if (!failed)
        receipts_reserve_room(pump->store);
    pump->reserve_at = now + RESERVE_EVERY;
}

static void *run(void *argument)
{
    receipt_pump *pump = argument;
    while (take_changes(pump)) {
        pq_events_arm(pump->waiter);
        pq_error failure = {0};
        for (receipt_channel *channel = pump->channels; channel; channel = channel->next)
            serve(pump, channel, &failure);
        tell_failure(pump, &failure);
        keep_reserve(pump, failure.status != PQ_OK);
        poll(NULL, 0, PAUSE_MS);
        struct pollfd events[] = {{pump->wake_fd, POLLIN, 0},
                                  {pq_events_fd(pump->waiter), POLLIN, 0}};
        poll(events, COUNT_OF(events), failure.status == PQ_OK ? -1 : RETRY_MS);
        eventfd_read(pump->wake_fd, &(eventfd_t){0});
    }
    return NULL;
}

pq_status receipt_pump_open(worker *self, receipt_pump **opened, pq_error *error)
{
    receipt_pump *pump = *opened = must_alloc(1, sizeof *pump);
    pump->self = self;
    pump->store = receipts_open(self->config->queue, self->queue);
    pump->table = routes_new(self->config);
    pthread_mutex_init(&pump->lock, NULL);
    pump->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pump->news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pump->wake_fd < 0 || pump->news_fd < 0)
        return error_system(error, "cannot wait for receipts");
    pq_status status = pq_events_open(self->queue, PQ_EVENT_RECEIPTS, &pump->waiter, error);
    if (status == PQ_OK)
        status = thread_start(&pump->thread, run, pump, error);
    pump->running = status == PQ_OK;
    return status;
}

void receipt_pump_close(receipt_pump *pump)
{
    if (!pump)
        return;
    pthread_mutex_lock(&pump->lock);
    pump->stopping = true;
    pthread_mutex_unlock(&pump->lock);
    eventfd_write(pump->wake_fd, 1);
    if (pump->running)
        pthread_join(pump->thread, NULL);
    take_changes(pump);
    for (receipt_channel *channel; (channel = pump->channels);) {
        pump->channels = channel->next;
        receipt_channel_free(channel);
    }
    routes_free(pump->table);
    receipts_close(pump->store);
    pq_events_close(pump->waiter);
    close(pump->wake_fd);
    close(pump->news_fd);
    pthread_mutex_destroy(&pump->lock);
    free(pump);
}

receipt_channel *receipt_pump_attach(receipt_pump *pump, const held_link *link,
                                     usw_session *session)
{
    receipt_channel *channel =
        receipt_channel_new(link->name, link->sends_products, link->scope, pump->wake_fd);
    if (link->capabilities & USW_CAN_RECEIPTS)
        session->exchange.mailbox = &channel->mailbox;
    else
        channel->too_old = link->sends_products;
    pthread_mutex_lock(&pump->lock);
    channel->next = pump->new_channels;
    pump->new_channels = channel;
    pthread_mutex_unlock(&pump->lock);
    eventfd_write(pump->wake_fd, 1);
    return channel;
}

void receipt_pump_detach(receipt_channel *channel)
{
    if (!channel)
        return;
    int wake_fd = channel->wake_fd;
    pthread_mutex_lock(&channel->lock);
    channel->closed = true;
    pthread_mutex_unlock(&channel->lock);
    eventfd_write(wake_fd, 1);
}

void receipt_pump_reload(receipt_pump *pump)
{
    routes *table = routes_new(pump->self->config);
    pthread_mutex_lock(&pump->lock);
    routes_free(pump->new_table);
    pump->new_table = table;
    pthread_mutex_unlock(&pump->lock);
}

static void show_failure(receipt_pump *pump)
{
    pthread_mutex_lock(&pump->lock);
    pq_error failure = pump->failure;
    pthread_mutex_unlock(&pump->lock);
    if (pump->shown_failing == (failure.status != PQ_OK))
        return;
    pump->shown_failing = failure.status != PQ_OK;
    counter_row *row = pump->self->row;
    if (pump->shown_failing)
        row_set_error(row, "%s; receipts wait until that is put right", failure.message);
    else
        row_clear_error(row);
    row_set_state(row, pump->shown_failing ? ROW_BLOCKED : ROW_UP);
}

bool receipt_pump_step(receipt_pump *pump)
{
    if (!pump->news)
        return false;
    pump->news = false;
    eventfd_read(pump->news_fd, &(eventfd_t){0});
    show_failure(pump);
    return true;
}

void receipt_pump_poll_on(receipt_pump *pump, poll_set *polled)
{
    poll_set_add(polled, pump->news_fd, &pump->news);
}
