/* One table says which fields of a report are metrics. */
#include "relay/status/metrics.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "relay/status/report.h"

#include <ctype.h>
#include <stdlib.h>

typedef enum metric_kind {
    COUNTER,
    GAUGE,
    MILLISECONDS, /* a gauge that the report has in ms */
    CHOICE,       /* a text, as one gauge for each value that it can take */
    DELAYS,       /* a feed's histogram */
} metric_kind;

typedef struct metric {
    const char *key; /* in the report; NULL ends a list */
    metric_kind kind;
    const char *help;
    const char *name;    /* if it is not the key */
    const char *choices; /* for CHOICE, with a blank after each */
} metric;

#define FROM_COUNTERS(field, type, text) {.key = #field, .kind = (type), .help = (text)},
#define METRIC(field, type, text, ...)                                                             \
    {                                                                                              \
        .key = field, .kind = type, .help = text, __VA_ARGS__                                      \
    }
#define STATES .choices = "up standby blocked down "

static const metric relay_metrics[] = {
    METRIC("healthy", GAUGE, "Whether /healthz passes"),
    METRIC("uptime_seconds", GAUGE, "Time since the relay started"),
    METRIC("feeds_missed", COUNTER, "Products evicted before they were counted by feed"),
    {0},
};

static const metric queue_metrics[] = {
    METRIC("products", GAUGE, "Products in the queue"),
    METRIC("bytes", GAUGE, "Bytes of content in the queue"),
    METRIC("capacity_bytes", GAUGE, "Size of the queue"),
    METRIC("slots", GAUGE, "Products that the queue has room for"),
    METRIC("fill", GAUGE, "Share of the bytes or slots in use", .name = "fill_ratio"),
    METRIC("held", GAUGE, "Share that the largest hold keeps", .name = "held_ratio"),
    METRIC("oldest_seconds", GAUGE, "Age of the oldest product"),
    METRIC("sync_failed", GAUGE, "Whether the disk has failed a sync"),
    METRIC("inserted", COUNTER, "Products inserted"),
    METRIC("inserted_bytes", COUNTER, "Bytes of content inserted"),
    METRIC("duplicates", COUNTER, "Products refused as duplicates"),
    METRIC("evicted", COUNTER, "Products evicted"),
    METRIC("damaged", COUNTER, "Products dropped as damaged"),
    {0},
};

static const metric link_metrics[] = {
    METRIC("state", CHOICE, "1 for the link's state", STATES),
    METRIC("configured", GAUGE, "Whether the link is a REQUEST or SEND line's"),
    METRIC("held", GAUGE, "Whether the sender holds for the receiver"),
    METRIC("lag_seconds", GAUGE, "Age of the oldest product that the link has yet to pass"),
    METRIC("rtt_ms", MILLISECONDS, "Round-trip time", .name = "rtt_seconds"),
    ROW_SHARED_COUNTS(FROM_COUNTERS) ROW_LINK_COUNTS(FROM_COUNTERS){0},
};

static const metric hold_metrics[] = {
    METRIC("products", GAUGE, "Products held"),
    METRIC("bytes", GAUGE, "Bytes held"),
    METRIC("oldest_seconds", GAUGE, "Age of the oldest product held"),
    METRIC("connected", GAUGE, "Whether the hold's reader is there"),
    METRIC("advancing", GAUGE, "Whether the hold has moved lately"),
    METRIC("blocking", GAUGE, "Whether an insert is waiting for the hold"),
    METRIC("seconds_to_full", GAUGE, "Time until the hold fills the queue; absent if not growing",
           .name = "full_in_seconds"),
    {0},
};

static const metric worker_metrics[] = {
    METRIC("state", CHOICE, "1 for the worker's state", STATES),
    METRIC("unsafe_seconds", GAUGE, "Age of the oldest watched file that is not yet safe"),
    METRIC("failing", GAUGE, "Whether the worker keeps dying"),
    ROW_SHARED_COUNTS(FROM_COUNTERS) ROW_WORKER_COUNTS(FROM_COUNTERS){0},
};

static const metric feed_metrics[] = {
    METRIC("products", COUNTER, "Products inserted"),
    METRIC("bytes", COUNTER, "Bytes of content inserted"),
    METRIC("idle_seconds", GAUGE, "Time since the feed's last product"),
    METRIC("last_delay_seconds", GAUGE, "The last product's delay from its origin to this queue"),
    METRIC("delay_buckets", DELAYS, "Delay from the origin to this queue", .name = "delay_seconds"),
    {0},
};

static const metric probe_metrics[] = {
    METRIC("ok", GAUGE, "Whether the last probe ran", .name = "success"),
    METRIC("age_seconds", GAUGE, "Time since the last probe"),
    METRIC("rtt_ms", MILLISECONDS, "Round-trip time of the idle path", .name = "rtt_seconds"),
    METRIC("single_bytes_per_second", GAUGE, "Rate with one stream"),
    METRIC("bytes_per_second", GAUGE, "Rate with the best number of streams"),
    METRIC("streams", GAUGE, "The best number of streams"),
    METRIC("retransmitted", GAUGE, "Share of segments sent again", .name = "retransmitted_ratio"),
    METRIC("lost", GAUGE, "Share of segments lost at a gentle rate", .name = "lost_ratio"),
    METRIC("reordered", GAUGE, "Share of segments seen out of order", .name = "reordered_ratio"),
    METRIC("limit", CHOICE, "1 for what limits one stream",
           .choices = "buffers loss flow_cap link cpu rate "),
    {0},
};

static const metric mirror_metrics[] = {
    METRIC("state", CHOICE, "1 for what the mirror is doing, or how its last pass ended",
           .choices = "comparing fetching idle away failing "),
    METRIC("files_left", GAUGE, "Files that this pass has yet to fetch"),
    METRIC("bytes_left", GAUGE, "Bytes that this pass has yet to fetch"),
    METRIC("seconds_left", GAUGE, "Time until this pass ends; absent if unknown"),
    METRIC("failed", GAUGE, "Files of which the last pass found no good copy"),
    METRIC("age_seconds", GAUGE, "Time since a pass last ended; absent if none has"),
    {0},
};

enum { LABELS = 4 };

typedef struct section {
    const char *key; /* of an object or a list in the report; NULL for the report itself */
    const char *prefix;
    const metric *metrics;
    const char *labels[LABELS];
} section;

static const section sections[] = {
    {NULL, "pqrelay", relay_metrics, {NULL}},
    {"queue", "pqrelay_queue", queue_metrics, {NULL}},
    {"links", "pqrelay_link", link_metrics, {"name", "direction", "peer", "worker"}},
    {"holds", "pqrelay_hold", hold_metrics, {"name", "kind"}},
    {"workers", "pqrelay_worker", worker_metrics, {"name"}},
    {"feeds", "pqrelay_feed", feed_metrics, {"feed"}},
    {"probes", "pqrelay_probe", probe_metrics, {"peer", "worker"}},
    {"mirrors", "pqrelay_mirror", mirror_metrics, {"worker"}},
};

typedef struct writer {
    FILE *out;
    metrics_format format;
    const char *relay;
    long long time;
    const section *section;
    char name[96];
} writer;

/* OpenTSDB takes few characters. A value that had others, which become '_', ends in a hash of
 * itself, so that two values are never one series. Where the relay words the value, as in
 * "request host:3880", its own blank and colons need none. */
static void write_tag(FILE *out, const char *key, const char *value, bool own_words)
{
    bool altered = false;
    fprintf(out, " %s=%s", key, *value ? "" : "_");
    for (const char *at = value; *at; at++) {
        bool plain = isalnum((unsigned char)*at) || strchr("-./_", *at);
        fputc(plain ? *at : '_', out);
        altered |= !plain && !(own_words && (strchr(":[]", *at) || at == strchr(value, ' ')));
    }
    if (altered)
        fprintf(out, "-%08x", (unsigned)checksum_of(value, strlen(value)));
}

static void write_label(const writer *to, bool first, const char *key, const char *value)
{
    if (to->format == METRICS_OPENTSDB) {
        bool named = !strcmp(key, "relay") ||
                     (!strcmp(key, "name") && to->section->metrics != worker_metrics);
        write_tag(to->out, key, value, !named);
        return;
    }
    fprintf(to->out, "%c%s=\"", first ? '{' : ',', key);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            fputc('\\', to->out);
        fputc(*value == '\n' ? 'n' : *value, to->out);
    }
    fputc('"', to->out);
}

/* `extra` is one more label, or NULL. */
static void write_sample(const writer *to, const json_t *object, const char *suffix,
                         const char *extra, const char *extra_value, double value)
{
    if (to->format == METRICS_OPENTSDB) {
        fprintf(to->out, "put %s%s %lld %.16g", to->name, suffix, to->time, value);
        write_label(to, true, "relay", to->relay);
    } else {
        fprintf(to->out, "%s%s", to->name, suffix);
    }
    const char *const *labels = to->section->labels;
    int count = 0;
    for (; count < LABELS && labels[count]; count++)
        write_label(to, count == 0, labels[count], field_text(object, labels[count]));
    if (extra)
        write_label(to, count++ == 0, extra, extra_value);
    if (to->format == METRICS_PROMETHEUS)
        fprintf(to->out, "%s %.16g", count ? "}" : "", value);
    fputc('\n', to->out);
}

static void write_choices(const writer *to, const json_t *object, const metric *what)
{
    char choice[16];
    int length;
    for (const char *at = what->choices; sscanf(at, "%15s%n", choice, &length) == 1; at += length)
        write_sample(to, object, "", what->key, choice,
                     !strcmp(choice, field_text(object, what->key)));
}

static void write_delays(const writer *to, const json_t *feed, const json_t *buckets)
{
    for (size_t i = 0; i < json_array_size(buckets); i++) {
        const json_t *bucket = json_array_get(buckets, i);
        char bound[32];
        snprintf(bound, sizeof bound, "%g", json_number_value(json_array_get(bucket, 0)));
        write_sample(to, feed, "_bucket", "le", bound,
                     json_number_value(json_array_get(bucket, 1)));
    }
    write_sample(to, feed, "_bucket", "le", to->format == METRICS_OPENTSDB ? "_Inf" : "+Inf",
                 field_number(feed, "products"));
    write_sample(to, feed, "_sum", NULL, NULL, field_number(feed, "delay_seconds_sum"));
    write_sample(to, feed, "_count", NULL, NULL, field_number(feed, "products"));
}

static void write_field(const writer *to, const json_t *object, const metric *what)
{
    const json_t *value = json_object_get(object, what->key);
    if (!value || json_is_null(value))
        return;
    double number = json_is_true(value) ? 1 : json_number_value(value);
    if (what->kind == CHOICE)
        write_choices(to, object, what);
    else if (what->kind == DELAYS)
        write_delays(to, object, value);
    else
        write_sample(to, object, "", NULL, NULL,
                     what->kind == MILLISECONDS ? number / 1e3 : number);
}

static void write_metric(writer *to, const json_t *part, const metric *what)
{
    snprintf(to->name, sizeof to->name, "%s_%s%s", to->section->prefix,
             what->name ? what->name : what->key, what->kind == COUNTER ? "_total" : "");
    const char *type = what->kind == COUNTER  ? "counter"
                       : what->kind == DELAYS ? "histogram"
                                              : "gauge";
    if (to->format == METRICS_PROMETHEUS)
        fprintf(to->out, "# HELP %s %s.\n# TYPE %s %s\n", to->name, what->help, to->name, type);
    write_field(to, part, what);
    for (size_t i = 0; i < json_array_size(part); i++)
        write_field(to, json_array_get(part, i), what);
}

/* A series for each code and level that has any. Subjects would make too many. */
static void write_problems(writer *to, const json_t *problems)
{
    static const section labelled = {.labels = {"code", "level"}};
    to->section = &labelled;
    snprintf(to->name, sizeof to->name, "pqrelay_problems");
    if (to->format == METRICS_PROMETHEUS)
        fprintf(to->out, "# HELP %s Problems that status reports.\n# TYPE %s gauge\n", to->name,
                to->name);
    json_t *kinds = json_object();
    for (size_t i = 0; i < json_array_size(problems); i++) {
        json_t *problem = json_array_get(problems, i);
        char *key = must_format("%s %s", field_text(problem, "code"), field_text(problem, "level"));
        if (!json_object_get(kinds, key))
            json_object_set_new(kinds, key, json_array());
        json_array_append(json_object_get(kinds, key), problem);
        free(key);
    }
    for (void *at = json_object_iter(kinds); at; at = json_object_iter_next(kinds, at)) {
        const json_t *alike = json_object_iter_value(at);
        write_sample(to, json_array_get(alike, 0), "", NULL, NULL, (double)json_array_size(alike));
    }
    json_decref(kinds);
}

char *metrics_of(const json_t *report, metrics_format format)
{
    char *text;
    size_t size;
    writer to = {.out = must_open_text(&text, &size),
                 .format = format,
                 .relay = field_text(report, "name"),
                 .time = clock_wall() / SECOND};
    for (to.section = sections; to.section < sections + COUNT_OF(sections); to.section++) {
        const json_t *part = to.section->key ? json_object_get(report, to.section->key) : report;
        if (!json_is_object(part) && !json_array_size(part))
            continue;
        for (const metric *what = to.section->metrics; what->key; what++)
            write_metric(&to, part, what);
    }
    write_problems(&to, json_object_get(report, "problems"));
    fclose(to.out);
    return text;
}
