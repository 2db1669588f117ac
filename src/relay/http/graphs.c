#include "relay/http/graphs.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/status/capacity.h"
#include "relay/status/report.h"

#include <math.h>

enum { POINTS = HOUR / GRAPHS_STEP };

/* The first three are bytes a second. */
enum { INSERTED, RECEIVED, SENT, LAG_IN, LAG_OUT, FILL, HELD, TIME, COLUMNS, RATES = SENT + 1 };

static const char *const column_names[COLUMNS] = {
    "inserted", "received", "sent", "lag_in", "lag_out", "fill", "held", "time",
};

struct graphs {
    uint64_t added;
    int64_t last_look;
    uint64_t inserted_bytes, row_bytes[COUNTERS_ROWS + 1];
    double points[POINTS][COLUMNS]; /* a ring, by `added` */
};

graphs *graphs_new(void)
{
    return must_alloc(1, sizeof(graphs));
}

/* A counter that fell belongs to a row that was given to another link. */
static double growth(uint64_t *before, uint64_t now)
{
    uint64_t grown = now >= *before ? now - *before : now;
    *before = now;
    return (double)grown;
}

static void add_link(graphs *past, const counter_entry *link, double point[COLUMNS])
{
    bool inward = link->kind == ROW_LINK_IN;
    point[inward ? RECEIVED : SENT] += growth(&past->row_bytes[link->number], link->bytes);
    double *lag = &point[inward ? LAG_IN : LAG_OUT];
    if (link->state != ROW_DOWN)
        *lag = MAX(*lag, (double)link->lag_us / SECOND);
}

void graphs_add(graphs *past, const snapshot *look)
{
    if (look->queue_error.status != PQ_OK)
        return;
    double point[COLUMNS] = {
        [FILL] = queue_fill(&look->stats), [TIME] = (double)look->now / SECOND};
    point[INSERTED] = growth(&past->inserted_bytes, look->stats.inserted_bytes);
    for (size_t i = 0; i < look->entry_count; i++)
        if (look->entries[i].kind != ROW_WORKER)
            add_link(past, &look->entries[i], point);
    for (size_t i = 0; i < look->hold_count; i++) {
        point[HELD] = MAX(point[HELD], look->holds[i].share);
        point[LAG_OUT] = MAX(point[LAG_OUT], (double)look->holds[i].age / SECOND);
    }

    int64_t now = clock_steady();
    for (int rate = 0; rate < RATES; rate++)
        point[rate] =
            past->added ? round(point[rate] * SECOND / (double)(now - past->last_look)) : 0;
    past->last_look = now;
    for (int column = 0; column < COLUMNS; column++)
        past->points[past->added % POINTS][column] = round(point[column] * 1000) / 1000;
    past->added++;
}

json_t *graphs_report(const graphs *past, double after)
{
    json_t *columns = json_array(), *points = json_array();
    for (int column = 0; column < COLUMNS; column++)
        json_array_append_new(columns, json_string(column_names[column]));
    for (uint64_t at = past->added - MIN(past->added, POINTS); at < past->added; at++) {
        const double *point = past->points[at % POINTS];
        if (point[TIME] <= after)
            continue;
        json_t *row = json_array();
        for (int column = 0; column < COLUMNS; column++)
            json_array_append_new(row, json_real(point[column]));
        json_array_append_new(points, row);
    }
    return json_pack("{si si so so}", "format", REPORT_FORMAT, "step_seconds",
                     (int)(GRAPHS_STEP / SECOND), "columns", columns, "points", points);
}
