#include "cli/common/status_text.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/table.h"
#include "relay/status/fields.h"
#include "relay/status/large_files.h"

#include <stdlib.h>
#include <string.h>

typedef struct escaped {
    char text[4096];
} escaped;

static escaped escaped_field(const json_t *object, const char *key)
{
    escaped out;
    text_escape(out.text, sizeof out.text, field_text(object, key));
    return out;
}

/* Each of these shows a field of `row`. */
#define TEXT(key) escaped_field(row, key).text
#define COUNT(key) show_count(field_count(row, key)).text
#define AMOUNT(key, noun) show_amount(field_count(row, key), noun).text
#define SIZE(key) show_size(field_count(row, key)).text
#define RATE(key) show_rate(field_number(row, key)).text
#define SPAN(key) show_duration(field_duration(row, key)).text

static void print_verdict(const json_t *report, FILE *out)
{
    fprintf(out, "%s\n", escaped_field(report, "summary").text);
    const json_t *problems = json_object_get(report, "problems");
    for (size_t i = 1; i < json_array_size(problems); i++) {
        const json_t *row = json_array_get(problems, i);
        fprintf(out, "%s; %s\n", TEXT("message"), TEXT("remedy"));
    }
}

static void print_relay(const json_t *report, FILE *out)
{
    const json_t *row = report;
    fprintf(out, "\nrelay  %s, pqrelay %s, pid %.0f, up %s\n", TEXT("name"), TEXT("version"),
            field_number(row, "pid"), SPAN("uptime_seconds"));
    row = json_object_get(report, "queue");
    if (!json_is_object(row))
        return;
    fprintf(out, "queue  %s, %s of %s; %.0f%% used, %.0f%% held", AMOUNT("products", "product"),
            SIZE("bytes"), SIZE("capacity_bytes"), 100 * field_number(row, "fill"),
            100 * field_number(row, "held"));
    if (field_count(row, "products"))
        fprintf(out, "; the oldest came %s ago", SPAN("oldest_seconds"));
    if (!strcmp(field_text(row, "limit"), "slots"))
        fprintf(out, "; its %s slots are the limit", COUNT("slots"));
    fprintf(out, "\n       taking %s, %.4g product%s a second; ", RATE("bytes_per_second"),
            field_number(row, "products_per_second"),
            field_number(row, "products_per_second") == 1 ? "" : "s");
    fprintf(out, "%s inserted, %s, %s evicted, %s damaged\n", COUNT("inserted"),
            AMOUNT("duplicates", "duplicate"), COUNT("evicted"), COUNT("damaged"));
    row = json_object_get(report, "losses");
    if (field_count(row, "products"))
        fprintf(out, "lost   up to %s, in %s\n", AMOUNT("products", "product"),
                AMOUNT("gaps", "gap"));
}

static void add_error(table *rows, const json_t *row)
{
    if (*field_text(row, "last_error"))
        table_note(rows, "last error, %.19sZ: %s", TEXT("last_error_time"), TEXT("last_error"));
}

static void add_link(table *rows, const json_t *row)
{
    bool is_own = !strcmp(TEXT("protocol"), "usw");
    table_add(rows, "%s\t%s\t%s%s%s\t%s%s\t%s\t%s\t%s, %s, %s\t%s\t%s\t%.3g ms", TEXT("direction"),
              TEXT(*field_text(row, "peer_name") ? "peer_name" : "name"), TEXT("peer"),
              is_own ? "" : ", ", is_own ? "" : TEXT("protocol"), TEXT("state"),
              field_flag(row, "held") ? ", held" : "", RATE("bytes_per_second"), COUNT("products"),
              COUNT("lag_products"), SIZE("lag_bytes"), SPAN("lag_seconds"), COUNT("gaps"),
              COUNT("streams"), field_number(row, "rtt_ms"));
    add_error(rows, row);
}

static void add_hold(table *rows, const json_t *row)
{
    bool growing = !json_is_null(json_object_get(row, "seconds_to_full"));
    table_add(rows, "%s\t%s%s\t%s\t%s\t%s\t%s", TEXT("name"),
              field_flag(row, "connected") ? "connected" : "away",
              field_flag(row, "blocking") ? ", blocking" : "", COUNT("products"), SIZE("bytes"),
              SPAN("oldest_seconds"), growing ? SPAN("seconds_to_full") : "-");
}

static void add_worker(table *rows, const json_t *row)
{
    table_add(rows, "%s\t%s\t%.0f\t%s\t%s\t%s\t%s\t%s", TEXT("name"),
              field_flag(row, "failing") ? "failing" : TEXT("state"), field_number(row, "pid"),
              COUNT("restarts"), RATE("bytes_per_second"), COUNT("products"), COUNT("backlog"),
              COUNT("gaps"));
    add_error(rows, row);
}

static void add_large_file(table *rows, const json_t *row)
{
    char *words = large_file_words(row);
    table_add(rows, "%s\t%s\t%s\t%s", TEXT("id"), TEXT("stage"), TEXT("by"), words);
    free(words);
}

static void add_probe(table *rows, const json_t *row)
{
    table_add(rows, "%s\t%s\t%s", TEXT("peer"), SPAN("age_seconds"), TEXT("verdict"));
}

static void add_mirror(table *rows, const json_t *row)
{
    table_add(rows, "%s\t%s\t%s\t%s\t%s", TEXT("peer"), TEXT("state"), COUNT("fetched"),
              COUNT("mended"), TEXT("message"));
    if (*field_text(row, "last_mended"))
        table_note(rows, "mended %s at %.19sZ", TEXT("last_mended"), TEXT("last_mended_time"));
}

static void print_list(const json_t *list, const char *titles,
                       void (*add)(table *rows, const json_t *row), FILE *out)
{
    table *rows = table_new(titles);
    for (size_t i = 0; i < json_array_size(list); i++)
        add(rows, json_array_get(list, i));
    table_print(rows, out);
}

void status_print(const json_t *report, FILE *out)
{
    print_verdict(report, out);
    if (!field_flag(report, "running"))
        return;
    print_relay(report, out);
    print_list(json_object_get(report, "large_files"), "LARGE FILE\tSTAGE\tBY\tPROGRESS",
               add_large_file, out);
    print_list(json_object_get(report, "links"),
               "LINK\tNAME\tPEER\tSTATE\t>RATE\t>PRODUCTS\t>LAG\t>GAPS\t>STREAMS\t>RTT", add_link,
               out);
    print_list(json_object_get(report, "holds"),
               "HOLD\tSTATE\t>PRODUCTS\t>BYTES\t>OLDEST\t>FULL IN", add_hold, out);
    print_list(json_object_get(report, "workers"),
               "WORKER\tSTATE\t>PID\t>RESTARTS\t>RATE\t>PRODUCTS\t>BACKLOG\t>GAPS", add_worker,
               out);
    print_list(json_object_get(report, "mirrors"), "MIRROR\tSTATE\t>FETCHED\t>MENDED\tPROGRESS",
               add_mirror, out);
    print_list(json_object_get(report, "probes"), "PROBE\t>AGE\tVERDICT", add_probe, out);
}
