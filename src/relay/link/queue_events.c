#include "relay/link/queue_events.h"

#include "pq/sync.h"

pq_status queue_events_open(queue_events *events, pq *queue, pq_error *error)
{
    *events = (queue_events){.queue = queue, .products = true, .room = true};
    pq_status status = pq_sync_fd(queue, &events->sync_fd, error);
    if (status == PQ_OK)
        status =
            pq_events_open(queue, PQ_EVENT_PRODUCTS, &events->waiters[PQ_EVENT_PRODUCTS], error);
    if (status == PQ_OK)
        status = pq_events_open(queue, PQ_EVENT_ROOM, &events->waiters[PQ_EVENT_ROOM], error);
    return status;
}

void queue_events_close(queue_events *events)
{
    for (int kind = PQ_EVENT_PRODUCTS; kind <= PQ_EVENT_ROOM; kind++)
        if (events->waiters[kind])
            pq_events_close(events->waiters[kind]);
}

/* An event stays signalled until it is read, and only then is it armed again. */
pq_status queue_events_gather(queue_events *events, pq_error *error)
{
    if (events->products)
        pq_events_arm(events->waiters[PQ_EVENT_PRODUCTS]);
    if (events->room)
        pq_events_arm(events->waiters[PQ_EVENT_ROOM]);
    if (!events->sync_ended)
        return PQ_OK;
    events->sync_ended = false;
    events->synced = true;
    pq_status status = pq_sync_finish(events->queue, error);
    return status == PQ_AGAIN ? PQ_OK : status;
}

void queue_events_poll_on(queue_events *events, bool products, bool room, poll_set *polled)
{
    poll_set_add(polled, events->sync_fd, &events->sync_ended);
    if (products)
        poll_set_add(polled, pq_events_fd(events->waiters[PQ_EVENT_PRODUCTS]), &events->products);
    if (room)
        poll_set_add(polled, pq_events_fd(events->waiters[PQ_EVENT_ROOM]), &events->room);
}
