#include "relay/ngas_link/server/ingest.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "pq/from_file.h"
#include "pq/inspect.h"

#include <stdlib.h>

/* For room. Once a part of a file is in, giving up would leave an unfinished run. Both are within
 * the two minutes for which an NGAS waits. */
#define PATIENCE (5 * SECOND)
#define PATIENCE_IN_A_RUN (100 * SECOND)

typedef struct writer {
    pq *queue;
    const ngas_server *server;
    int64_t deadline;
} writer;

struct ingest {
    ngas_server *server;
    pool writers;
    pthread_mutex_t lock;
    pthread_cond_t released, settled;
    LIST_HEAD(, ingest_item) claims;
    ingest_item *unsettled;
    bool has_leader;
};

ingest *ingest_new(ngas_server *server)
{
    ingest *way_in = must_alloc(1, sizeof *way_in);
    *way_in = (ingest){.server = server,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .released = PTHREAD_COND_INITIALIZER,
                       .settled = PTHREAD_COND_INITIALIZER};
    pool_start(&way_in->writers);
    return way_in;
}

void ingest_free(ingest *way_in)
{
    for (unsigned i = 0; i < way_in->writers.count; i++) {
        writer *hand = way_in->writers.idle[i];
        if (hand)
            pq_close(hand->queue);
        free(hand);
    }
    free(way_in);
}

static bool is_claimed(const ingest *way_in, const char *id)
{
    const ingest_item *other = LIST_FIRST(&way_in->claims);
    while (other && strcmp(other->entry.info.id, id) != 0)
        other = LIST_NEXT(other, claim);
    return other;
}

void ingest_claim(ingest *way_in, ingest_item *item)
{
    pthread_mutex_lock(&way_in->lock);
    while (is_claimed(way_in, item->entry.info.id))
        pthread_cond_wait(&way_in->released, &way_in->lock);
    LIST_INSERT_HEAD(&way_in->claims, item, claim);
    pthread_mutex_unlock(&way_in->lock);
}

void ingest_release(ingest *way_in, ingest_item *item)
{
    pthread_mutex_lock(&way_in->lock);
    LIST_REMOVE(item, claim);
    pthread_cond_broadcast(&way_in->released);
    pthread_mutex_unlock(&way_in->lock);
}

static int must_give_up(void *context, const char *message)
{
    const writer *hand = context;
    (void)message;
    return hand->server->stopping || clock_steady() > hand->deadline;
}

static pq_status insert_from_file(writer *hand, const ingest_item *item, pq_item *done,
                                  pq_error *error)
{
    struct stat spool;
    if (fstat(item->fd, &spool) != 0)
        return error_system(error, "cannot examine an upload");
    pq_file file = {.queue = hand->queue,
                    .fd = item->fd,
                    .status = &spool,
                    .info = done->info,
                    .is_hashed = true,
                    .may_cut = true};
    pq_status status;
    while ((status = pq_file_step(&file, error)) == PQ_AGAIN && !hand->server->stopping)
        hand->deadline = clock_steady() + PATIENCE_IN_A_RUN;
    pq_file_abort(&file);
    done->seq = file.seq;
    return status == PQ_AGAIN ? error_set(error, PQ_INTERRUPTED, "the relay is stopping") : status;
}

static pq_status insert(writer *hand, ingest_item *item, pq_error *error)
{
    pq_item done = {.info = item->entry.info, .content = item->content};
    hand->deadline = clock_steady() + PATIENCE;
    pq_status status = item->content ? pq_insert_batch(hand->queue, &done, 1, error)
                                     : insert_from_file(hand, item, &done, error);
    if (status == PQ_BUSY)
        error_prefix(error, "the queue is full");
    hashes_copy(&item->entry.info, &done.info);
    item->entry.queue = load64(pq_id(hand->queue));
    item->entry.seq = done.seq;
    return status;
}

/* The queue goes first, so that no number stands for a product that a power cut has taken. */
static pq_status sync_and_number(ngas_server *server, const config *settings, pq *queue,
                                 ingest_item *group, pq_error *error)
{
    desk *at;
    pq_status status = pq_sync(queue, error);
    if (status != PQ_OK || (status = desk_take(server, settings, &at, error)) != PQ_OK)
        return status;
    for (ingest_item *item = group; item; item = item->next) {
        ngas_index_add(desk_write(at), &item->entry);
        server->last_seq = MAX(server->last_seq, item->entry.seq);
    }
    return desk_give(at, error);
}

/* Called, and returns, with the lock. */
static void lead(ingest *way_in, const config *settings, pq *queue)
{
    ingest_item *group = way_in->unsettled;
    way_in->unsettled = NULL;
    way_in->has_leader = true;
    pthread_mutex_unlock(&way_in->lock);
    pq_error failure;
    pq_status status = sync_and_number(way_in->server, settings, queue, group, &failure);
    pthread_mutex_lock(&way_in->lock);
    for (ingest_item *item = group; item; item = item->next) {
        item->is_settled = true;
        if (status != PQ_OK)
            item->failure = failure;
    }
    way_in->has_leader = false;
    pthread_cond_broadcast(&way_in->settled);
}

static pq_status settle(ingest *way_in, const config *settings, pq *queue, ingest_item *item,
                        pq_error *error)
{
    pthread_mutex_lock(&way_in->lock);
    item->next = way_in->unsettled;
    way_in->unsettled = item;
    while (!item->is_settled)
        if (way_in->has_leader)
            pthread_cond_wait(&way_in->settled, &way_in->lock);
        else
            lead(way_in, settings, queue);
    pthread_mutex_unlock(&way_in->lock);
    if (item->failure.status != PQ_OK)
        *error = item->failure;
    return item->failure.status;
}

pq_status ingest_add(ingest *way_in, const config *settings, ingest_item *item, pq_error *error)
{
    void *idle;
    if (!pool_take(&way_in->writers, 4 * PATIENCE, &idle))
        return error_set(error, PQ_BUSY, "the queue is full, or busy with other uploads");
    writer *hand = idle ? idle : must_alloc(1, sizeof *hand);
    hand->server = way_in->server;
    hand->deadline = clock_steady() + PATIENCE;
    pq_options options = {.notice = must_give_up, .context = hand};
    pq_status status =
        hand->queue ? PQ_OK : pq_open(settings->queue, &options, &hand->queue, error);
    if (status == PQ_OK)
        status = insert(hand, item, error);
    if (status == PQ_OK)
        status = settle(way_in, settings, hand->queue, item, error);
    pool_give(&way_in->writers, hand);
    return status;
}
