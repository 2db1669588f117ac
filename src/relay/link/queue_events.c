#include "relay/link/queue_events.h"

#include "pq/sync.h"

pq_status news_open(queue_news *news, pq *queue, pq_error *error)
{
    *news = (queue_news){.queue = queue, .products = true, .room = true};
    pq_status status = pq_sync_fd(queue, &news->sync_fd, error);
    if (status == PQ_OK)
        status = pq_bell_open(queue, PQ_BELL_PRODUCTS, &news->bells[PQ_BELL_PRODUCTS], error);
    if (status == PQ_OK)
        status = pq_bell_open(queue, PQ_BELL_ROOM, &news->bells[PQ_BELL_ROOM], error);
    return status;
}

void news_close(queue_news *news)
{
    for (int kind = PQ_BELL_PRODUCTS; kind <= PQ_BELL_ROOM; kind++)
        if (news->bells[kind])
            pq_bell_close(news->bells[kind]);
}

/* A bell that has rung stays so until it is heard, and only then is it armed again. */
pq_status news_gather(queue_news *news, pq_error *error)
{
    if (news->products)
        pq_bell_arm(news->bells[PQ_BELL_PRODUCTS]);
    if (news->room)
        pq_bell_arm(news->bells[PQ_BELL_ROOM]);
    if (!news->sync_ended)
        return PQ_OK;
    news->sync_ended = false;
    news->synced = true;
    pq_status status = pq_sync_finish(news->queue, error);
    return status == PQ_AGAIN ? PQ_OK : status;
}

void news_watch(queue_news *news, bool products, bool room, usw_watch *watch)
{
    usw_watch_fd(watch, news->sync_fd, &news->sync_ended);
    if (products)
        usw_watch_fd(watch, pq_bell_fd(news->bells[PQ_BELL_PRODUCTS]), &news->products);
    if (room)
        usw_watch_fd(watch, pq_bell_fd(news->bells[PQ_BELL_ROOM]), &news->room);
}
