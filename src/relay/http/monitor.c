#include "relay/http/monitor.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "pq/events.h"
#include "relay/http/graphs.h"
#include "relay/http/opentsdb.h"
#include "relay/http/search.h"
#include "relay/http/traffic.h"
#include "relay/status/metrics.h"
#include "relay/status/report.h"

#include <poll.h>
#include <stdlib.h>

#define PUSH_EVERY (2 * GRAPHS_STEP)

/* While products come, they are counted in batches: a wake-up for each would slow the inserts. */
#define BATCH (25 * MILLISECOND)

struct monitor {
    worker *self;
    pq *queue; /* not the worker's, which would wait for a stuck lock in place of reporting it */
    pq_events *waiter;
    traffic *traffic;
    graphs *history;
    opentsdb *pusher;
    searcher searches;
    int64_t next_sample, next_push, next_batch;
    bool armed;
};

pq_status monitor_open(worker *self, monitor **opened, pq_error *error)
{
    monitor *watching = must_alloc(1, sizeof *watching);
    watching->self = self;
    watching->traffic = traffic_new(counters_started(self->counters));
    watching->history = graphs_new();
    const endpoint *collector = &self->line->http.opentsdb;
    pq_status status = pq_events_open(self->queue, PQ_EVENT_PRODUCTS, &watching->waiter, error);
    if (status == PQ_OK && collector->port)
        status = opentsdb_start(collector, self->row, &watching->pusher, error);
    if (status == PQ_OK)
        *opened = watching;
    else
        monitor_close(watching);
    return status;
}

void monitor_close(monitor *watching)
{
    opentsdb_stop(watching->pusher);
    if (watching->waiter)
        pq_events_close(watching->waiter);
    traffic_free(watching->traffic);
    pq_close(watching->queue);
    free(watching->history);
    free(watching);
}

static snapshot *take(monitor *watching)
{
    return snapshot_take(watching->self->config, watching->self->counters, &watching->queue);
}

static json_t *report_with_traffic(monitor *watching, const snapshot *look)
{
    if (look->queue_error.status == PQ_OK)
        traffic_read(watching->traffic, watching->queue);
    json_t *report = report_of(look);
    traffic_report(watching->traffic, report);
    return report;
}

json_t *monitor_report(monitor *watching)
{
    snapshot *look = take(watching);
    json_t *report = report_with_traffic(watching, look);
    snapshot_free(look);
    return report;
}

json_t *monitor_history(const monitor *watching, double after)
{
    return graphs_report(watching->history, after);
}

json_t *monitor_search(monitor *watching, const char *text)
{
    return search_files(&watching->searches, watching->self->config, text);
}

static void sample(monitor *watching, int64_t now)
{
    snapshot *look = take(watching);
    graphs_add(watching->history, look);
    if (watching->pusher && now >= watching->next_push) {
        json_t *report = report_with_traffic(watching, look);
        opentsdb_push(watching->pusher, metrics_of(report, METRICS_OPENTSDB));
        json_decref(report);
        watching->next_push = now + PUSH_EVERY;
    }
    snapshot_free(look);
    watching->next_sample = clock_steady() + GRAPHS_STEP;
}

static void follow_queue(monitor *watching, int64_t now)
{
    struct pollfd waiter = {.fd = pq_events_fd(watching->waiter), .events = POLLIN};
    if (watching->armed && poll(&waiter, 1, 0) > 0) {
        watching->armed = false;
        watching->next_batch = now + BATCH;
    }
    if (watching->armed || now < watching->next_batch)
        return;
    pq_events_arm(watching->waiter);
    watching->armed = !watching->queue || !traffic_read(watching->traffic, watching->queue);
}

int64_t monitor_work(monitor *watching, int *fd)
{
    int64_t now = clock_steady();
    search_next_turn(&watching->searches);
    if (now >= watching->next_sample)
        sample(watching, now);
    follow_queue(watching, now);
    *fd = watching->armed ? pq_events_fd(watching->waiter) : -1;
    int64_t next = watching->next_sample;
    return MAX((watching->armed ? next : MIN(next, watching->next_batch)) - clock_steady(), 0);
}
