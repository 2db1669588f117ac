#include "relay/http/traffic.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "product/feed.h"
#include "product/segment.h"
#include "relay/status/json.h"

#include <stdlib.h>

enum { RECENT = 20, PRODUCTS_A_TURN = 50000, SMALL_QUEUE = 20000 };

static const int64_t delay_bounds[] = {
    10 * MILLISECOND,
    100 * MILLISECOND,
    SECOND,
    10 * SECOND,
    MINUTE,
    10 * MINUTE,
    HOUR,
    6 * HOUR,
    DAY,
};

typedef struct feed_totals {
    feed_name feed;
    uint64_t products, bytes;
    int64_t last_inserted, last_delay;
    double delay_seconds;
    uint64_t delays[COUNT_OF(delay_bounds) + 1];
} feed_totals;

typedef struct recent_product {
    feed_name feed;
    uint64_t size;
    int64_t inserted, delay;
    char origin[PQ_ORIGIN_MAX + 1], id[PQ_ID_MAX + 1];
} recent_product;

struct traffic {
    pq_reader *reader;
    int64_t since;
    uint64_t read, missed;
    size_t feed_count;
    feed_totals feeds[TRAFFIC_FEEDS + 1];
    recent_product recent[RECENT]; /* a ring, by `read` */
};

traffic *traffic_new(int64_t since)
{
    traffic *seen = must_alloc(1, sizeof *seen);
    seen->since = since;
    return seen;
}

void traffic_free(traffic *seen)
{
    pq_reader_close(seen->reader);
    free(seen);
}

static feed_totals *totals_for(traffic *seen, const feed_name *feed)
{
    for (size_t i = 0; i < seen->feed_count; i++)
        if (seen->feeds[i].feed.mask == feed->mask && !strcmp(seen->feeds[i].feed.name, feed->name))
            return &seen->feeds[i];
    if (seen->feed_count > TRAFFIC_FEEDS)
        return &seen->feeds[TRAFFIC_FEEDS];
    feed_totals *added = &seen->feeds[seen->feed_count++];
    added->feed = seen->feed_count > TRAFFIC_FEEDS ? (feed_name){.name = "other"} : *feed;
    return added;
}

/* The origin's clock may be ahead of ours, and a peer can claim any time. */
static int64_t delay_of(const pq_product *product)
{
    int64_t created = MAX(product->info.created, 0);
    return created < product->inserted ? product->inserted - created : 0;
}

/* A file that was cut counts when its last segment comes. */
static void count(traffic *seen, const pq_product *product)
{
    if (!product_is_counted(&product->info))
        return;
    recent_product *noted = &seen->recent[seen->read++ % RECENT];
    noted->feed.mask = product->info.feed_mask;
    text_copy(noted->feed.name, sizeof noted->feed.name, product->info.feed);
    text_copy(noted->origin, sizeof noted->origin, product->info.origin);
    text_copy(noted->id, sizeof noted->id, product->info.id);
    noted->size = pq_segment_file(&product->info).size;
    noted->inserted = product->inserted;
    noted->delay = delay_of(product);

    feed_totals *totals = totals_for(seen, &noted->feed);
    totals->last_inserted = noted->inserted;
    totals->last_delay = noted->delay;
    if (noted->inserted < seen->since)
        return;
    size_t bucket = 0;
    while (bucket < COUNT_OF(delay_bounds) && noted->delay > delay_bounds[bucket])
        bucket++;
    totals->delays[bucket]++;
    totals->delay_seconds += (double)noted->delay / SECOND;
    totals->products++;
    totals->bytes += noted->size;
}

/* Earlier products fill the list of recent ones, but a large queue is not read for that. */
static bool start(traffic *seen, pq *queue)
{
    pq_stats stats;
    if (pq_stat(queue, &stats, NULL) != PQ_OK ||
        pq_reader_new(queue, NULL, PQ_READ_UNVERIFIED | PQ_READ_SEGMENTS, &seen->reader, NULL) !=
            PQ_OK)
        return false;
    if (stats.products > SMALL_QUEUE)
        pq_reader_seek_time(seen->reader, MIN(seen->since, stats.newest_time - MINUTE), NULL);
    return true;
}

bool traffic_read(traffic *seen, pq *queue)
{
    if (!seen->reader && !start(seen, queue))
        return false;
    for (int turn = 0; turn < PRODUCTS_A_TURN; turn++) {
        pq_product product;
        pq_gap gap;
        pq_status status = pq_read(seen->reader, &product, &gap, NULL);
        if (status == PQ_OK)
            count(seen, &product);
        else if (status != PQ_GAP)
            return false;
        else if (gap.reason == PQ_GAP_EVICTED && !gap.where[0])
            seen->missed += gap.count;
    }
    pq_reader_rest(seen->reader);
    return true;
}

static json_t *json_of_feed(const feed_name *feed)
{
    return json_of_text(feed->mask ? feed_show_mask(feed->mask).text : feed->name);
}

static json_t *json_of_totals(const feed_totals *totals)
{
    json_t *buckets = json_array();
    uint64_t within = 0;
    for (size_t i = 0; i < COUNT_OF(delay_bounds); i++) {
        within += totals->delays[i];
        json_array_append_new(
            buckets, json_pack("[oo]", json_of_seconds(delay_bounds[i]), json_of_count(within)));
    }
    return json_pack("{so so so so so sf so}", "feed", json_of_feed(&totals->feed), "products",
                     json_of_count(totals->products), "bytes", json_of_count(totals->bytes),
                     "last_inserted", json_of_time(totals->last_inserted), "last_delay_seconds",
                     json_of_seconds(totals->last_delay), "delay_seconds_sum",
                     totals->delay_seconds, "delay_buckets", buckets);
}

static json_t *json_of_recent(const recent_product *noted)
{
    return json_pack("{so so so so so so}", "id", json_of_text(noted->id), "feed",
                     json_of_feed(&noted->feed), "size", json_of_count(noted->size), "origin",
                     json_of_text(noted->origin), "inserted", json_of_time(noted->inserted),
                     "delay_seconds", json_of_seconds(noted->delay));
}

void traffic_report(const traffic *seen, json_t *report)
{
    json_t *feeds = json_array(), *recent = json_array();
    for (size_t i = 0; i < seen->feed_count; i++) {
        json_t *totals = json_of_totals(&seen->feeds[i]);
        int64_t idle = MAX(clock_wall() - seen->feeds[i].last_inserted, 0);
        json_object_set_new(totals, "idle_seconds", json_of_seconds(idle));
        json_array_append_new(feeds, totals);
    }
    for (uint64_t back = 1; back <= MIN(seen->read, RECENT); back++)
        json_array_append_new(recent, json_of_recent(&seen->recent[(seen->read - back) % RECENT]));
    json_object_set_new(report, "feeds", feeds);
    json_object_set_new(report, "feeds_missed", json_of_count(seen->missed));
    json_object_set_new(report, "recent_products", recent);
}
