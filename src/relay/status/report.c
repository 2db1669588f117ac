#include "relay/status/report.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "relay/status/capacity.h"
#include "relay/status/json.h"
#include "relay/status/large_files.h"
#include "relay/status/losses.h"
#include "relay/status/mirror/mirrors.h"
#include "relay/status/problems/diagnosis.h"

#include <math.h>
#include <stdlib.h>

enum { GAPS_SHOWN = 20 };

#define put json_object_set_new
#define PUT_COUNT(key, kind, help) put(object, #key, json_of_count(entry->key));

static json_t *json_of_rate(double rate)
{
    return json_real(round(rate * 10) / 10);
}

static json_t *json_of_share(double share)
{
    return json_real(round(share * 1e6) / 1e6);
}

static json_t *json_of_entry(const counter_entry *entry)
{
    static const char *const states[] = {"down", "up", "standby", "blocked"};
    json_t *object = json_pack("{so ss so}", "name", json_of_text(entry->name), "state",
                               states[entry->state], "since", json_of_time(entry->state_since));
    put(object, "bytes_per_second", json_of_rate(entry->bytes_per_second));
    put(object, "products_per_second", json_of_rate(entry->products_per_second));
    ROW_SHARED_COUNTS(PUT_COUNT)
    bool error = entry->last_error[0];
    put(object, "last_error", json_of_text_or_null(entry->last_error));
    put(object, "last_error_time", json_of_time(error ? entry->error_time : 0));
    return object;
}

/* The level of the worst problem with either subject, or null. */
static json_t *trouble_of(const json_t *report, const char *subject, const char *other)
{
    const json_t *problems = json_object_get(report, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        const char *about = field_text(problem, "subject");
        if (!strcmp(about, subject) || (other && !strcmp(about, other)))
            return json_string(field_text(problem, "level"));
    }
    return json_null();
}

static int rank_of(const json_t *row)
{
    const char *trouble = field_text(row, "trouble");
    if (*trouble)
        return strcmp(trouble, "fault") != 0;
    return strcmp(field_text(row, "state"), "down") ? 3 : 2;
}

/* Those in trouble come first; otherwise the order is kept. */
static void add_ranked(json_t *list, json_t *row)
{
    size_t at = json_array_size(list);
    for (int rank = rank_of(row); at && rank_of(json_array_get(list, at - 1)) > rank;)
        at--;
    json_array_insert_new(list, at, row);
}

static json_t *json_of_link(const json_t *report, const snapshot *look, const counter_entry *entry)
{
    json_t *object = json_of_entry(entry);
    char *subject = link_subject(look, entry);
    bool subscribes = entry->kind == ROW_LINK_OUT && !entry->configured;
    put(object, "trouble", trouble_of(report, subject, subscribes ? entry->name : NULL));
    free(subject);
    put(object, "peer_name", json_of_text_or_null(entry->peer_name));
    ROW_LINK_COUNTS(PUT_COUNT)
    put(object, "direction", json_string(entry->kind == ROW_LINK_IN ? "in" : "out"));
    put(object, "peer", json_of_text(entry->peer));
    put(object, "worker", json_of_text(snapshot_owner(look, entry)));
    put(object, "protocol", json_string(protocol_name(snapshot_protocol(look, entry))));
    put(object, "configured", json_boolean(entry->configured));
    put(object, "held", json_boolean(entry->held));
    put(object, "lag_seconds", json_of_seconds((int64_t)MIN(entry->lag_us, INT64_MAX)));
    put(object, "rtt_ms", json_real((double)entry->rtt_us / MILLISECOND));
    return object;
}

static json_t *json_of_worker(const counter_entry *entry)
{
    json_t *object = json_of_entry(entry);
    ROW_WORKER_COUNTS(PUT_COUNT)
    put(object, "pid", json_integer(entry->alive ? entry->pid : 0));
    put(object, "waiting_for", json_of_text_or_null(entry->awaited));
    put(object, "unsafe_oldest", json_of_text_or_null(entry->unsafe_oldest));
    put(object, "unsafe_seconds",
        json_of_seconds(entry->unsafe_since ? MAX(clock_wall() - (int64_t)entry->unsafe_since, 0)
                                            : 0));
    put(object, "failing", json_boolean(entry->failing));
    return object;
}

static json_t *json_of_hold(const json_t *report, const hold_view *hold)
{
    const pq_cursor_state *cursor = &hold->cursor;
    json_t *object = json_pack("{so ss}", "name", json_of_text(cursor->name), "kind",
                               pq_cursor_kind_name(cursor->kind));
    put(object, "trouble", trouble_of(report, cursor->name, hold->worker));
    put(object, "worker", hold->worker ? json_of_text(hold->worker) : json_null());
    put(object, "products", json_of_count(cursor->lag.products));
    put(object, "bytes", json_of_count(cursor->lag.bytes));
    put(object, "share", json_of_share(hold->share));
    put(object, "oldest_seconds", json_of_seconds(hold->age));
    put(object, "connected", json_boolean(hold->connected));
    put(object, "away_seconds", json_of_seconds(hold->away));
    put(object, "advancing", json_boolean(hold->advancing));
    put(object, "blocking", json_boolean(cursor->blocking));
    put(object, "seconds_to_full", json_of_seconds(hold->until_full));
    return object;
}

static json_t *json_of_probe(const snapshot *look, const counter_entry *worker, const char *note)
{
    json_t *object = json_loads(note, 0, NULL);
    int64_t time;
    if (parse_time(field_text(object, "time"), look->now, &time, NULL) == PQ_OK)
        put(object, "age_seconds", json_of_seconds(MAX(look->now - time, 0)));
    put(object, "worker", json_of_text(worker->name));
    return object;
}

static json_t *json_of_queue(const snapshot *look)
{
    if (look->queue_error.status != PQ_OK)
        return json_null();
    double held = 0;
    for (size_t i = 0; i < look->hold_count; i++)
        held = MAX(held, look->holds[i].share);
    json_t *object = json_of_stats(&look->stats);
    put(object, "path", json_of_text(look->config->queue));
    put(object, "fill", json_of_share(queue_fill(&look->stats)));
    put(object, "held", json_of_share(held));
    put(object, "bytes_per_second", json_of_rate(look->bytes_per_second));
    put(object, "products_per_second", json_of_rate(look->products_per_second));
    return object;
}

static char *summary_of(const snapshot *look, const json_t *problems)
{
    const json_t *first = json_array_get(problems, 0);
    const char *name = look->config->name;
    if (first)
        return must_format("%s; %s", field_text(first, "message"), field_text(first, "remedy"));
    if (look->flow > 0 && look->backlog)
        return must_format("%s is healthy: data is flowing at %s, with %s to go", name,
                           show_rate(look->flow).text, show_amount(look->backlog, "product").text);
    if (look->flow > 0 || look->products_per_second > 0)
        return must_format("%s is healthy: data is flowing at %s", name,
                           show_rate(look->flow).text);
    if (look->backlog)
        return must_format("%s is healthy, with %s to go", name,
                           show_amount(look->backlog, "product").text);
    if (!look->stats.newest_time)
        return must_format("%s is healthy, and its queue is empty", name);
    return must_format("%s is healthy and idle: the last product came %s ago", name,
                       show_duration((look->now - look->stats.newest_time) / SECOND * SECOND).text);
}

static void add_verdict(json_t *report, const snapshot *look)
{
    json_t *problems = diagnose(look);
    bool fault = !strcmp(field_text(json_array_get(problems, 0), "level"), "fault");
    char *summary = summary_of(look, problems);
    put(report, "healthy", json_boolean(!fault));
    put(report, "summary", json_of_text(summary));
    put(report, "problems", problems);
    free(summary);
}

static json_t *new_list(json_t *report, const char *key)
{
    json_t *list = json_array();
    put(report, key, list);
    return list;
}

static void add_rows(json_t *report, const snapshot *look)
{
    json_t *links = new_list(report, "links"), *workers = new_list(report, "workers");
    json_t *probes = new_list(report, "probes"), *mirrors = new_list(report, "mirrors");
    for (size_t i = 0; i < look->entry_count; i++) {
        const counter_entry *entry = &look->entries[i];
        char note[COUNTERS_NOTE_SIZE];
        if (entry->kind == ROW_WORKER)
            json_array_append_new(workers, json_of_worker(entry));
        else if (!snapshot_forgets(look, entry))
            add_ranked(links, json_of_link(report, look, entry));
        if (is_mirror(entry))
            json_array_append_new(mirrors, json_of_mirror(look, entry));
        else if (counters_read_note(look->counters, entry, note))
            json_array_append_new(probes, json_of_probe(look, entry, note));
    }
}

static json_t *json_of_losses(const snapshot *look)
{
    size_t gaps;
    uint64_t products = losses_total(look, 0, &gaps);
    json_t *overruns = json_array();
    for (size_t i = 0; i < look->overrun_count; i++)
        json_array_append_new(overruns,
                              json_pack("{so so}", "name", json_of_text(look->overruns[i].name),
                                        "products", json_of_count(look->overruns[i].products)));
    return json_pack("{so so so}", "gaps", json_of_count(gaps), "products", json_of_count(products),
                     "overruns", overruns);
}

json_t *report_of(const snapshot *look)
{
    int64_t started = counters_started(look->counters);
    json_t *report = json_pack("{si so ss sb si so so so}", "format", REPORT_FORMAT, "name",
                               json_of_text(look->config->name), "version", PACKAGE_VERSION,
                               "running", true, "pid", counters_supervisor(look->counters), "time",
                               json_of_time(look->now), "started", json_of_time(started),
                               "uptime_seconds", json_of_seconds(MAX(look->now - started, 0)));
    add_verdict(report, look);
    put(report, "bytes_per_second", json_of_rate(look->flow));
    put(report, "losses", json_of_losses(look));
    put(report, "queue", json_of_queue(look));
    add_rows(report, look);
    put(report, "large_files", large_files_of(look->entries, look->entry_count));
    json_t *holds = new_list(report, "holds"), *gaps = new_list(report, "recent_gaps");
    for (size_t i = 0; i < look->hold_count; i++)
        add_ranked(holds, json_of_hold(report, &look->holds[i]));
    for (size_t i = 1; i <= MIN(look->gap_count, GAPS_SHOWN); i++)
        json_array_append_new(gaps, json_of_gap(&look->gaps[look->gap_count - i]));
    return report;
}
