/* What a link's loop hears from the queue. */
#pragma once

#include "base/poll_set.h"
#include "pq/events.h"

typedef struct queue_news {
    /* What has happened. The owner clears these as it acts on them. */
    bool products, room, synced;
    /* The rest belongs to the functions below. */
    pq *queue;
    pq_bell *bells[2];
    int sync_fd;
    bool sync_ended;
} queue_news;

/* Close *news whatever the result. */
pq_status news_open(queue_news *news, pq *queue, pq_error *error);
void news_close(queue_news *news);

/* Call it after each wait, and before looking at the queue. It fails if a sync did. */
pq_status news_gather(queue_news *news, pq_error *error);

/* Syncs are always watched for. */
void news_watch(queue_news *news, bool products, bool room, usw_watch *watch);
