#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/queue_options.h"
#include "cli/common/table.h"
#include "relay/status/capacity.h"
#include "relay/status/fields.h"
#include "relay/status/json.h"

#include <stdlib.h>

static const cli_option options[] = {
    {"json", 0, NULL, "one JSON object"},
    {0},
};

typedef struct figures {
    pq_stats stats;
    pq_cursor_state *cursors;
    size_t cursor_count;
    json_t *feeds; /* by name: {feed, products, bytes} */
} figures;

static void add_to(json_t *object, const char *key, uint64_t amount)
{
    json_integer_set(json_object_get(object, key),
                     (json_int_t)field_count(object, key) + (json_int_t)amount);
}

static void add_feed(void *feeds, const pq_feed_total *part)
{
    const char *feed = part->feed.text;
    json_t *total = json_object_get(feeds, feed);
    if (!total) {
        total = json_pack("{sssisi}", "feed", feed, "products", 0, "bytes", 0);
        json_object_set_new(feeds, feed, total);
    }
    add_to(total, "products", part->products);
    add_to(total, "bytes", part->bytes);
}

static double share(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

static void print_json(const figures *found)
{
    json_t *object = json_of_stats(&found->stats), *cursors = json_array(), *feeds = json_array();
    for (size_t i = 0; i < found->cursor_count; i++)
        json_array_append_new(cursors, json_of_cursor(&found->cursors[i]));
    for (void *at = json_object_iter(found->feeds); at;
         at = json_object_iter_next(found->feeds, at))
        json_array_append(feeds, json_object_iter_value(at));
    json_object_set_new(object, "cursors", cursors);
    json_object_set_new(object, "feeds", feeds);
    json_print_line(object);
}

static void print_fill(const pq_stats *stats)
{
    const pq_limits *limits = &stats->limits;
    uint64_t free_bytes = limits->size - stats->used_bytes;
    printf("products   %s (%s)\n", show_count(stats->products).text, show_size(stats->bytes).text);
    printf("bytes      %.0f%% of %s, descriptions included; a product may have %s\n",
           100 * share(stats->used_bytes, limits->size), show_size(limits->size).text,
           show_size(limits->max_product).text);
    printf("slots      %.0f%% of %s\n", 100 * share(stats->used_slots, limits->slots),
           show_count(limits->slots).text);
    if (stats->products)
        printf("limit      %s\n", stats->slots_limit
                                      ? "slots, not bytes: \"pqrelay resize -S SLOTS\" adds more"
                                      : "bytes, not slots");
    printf("free       %s in %s piece%s, the largest %s\n", show_size(free_bytes).text,
           show_count(stats->free_extents).text, stats->free_extents == 1 ? "" : "s",
           show_size(stats->largest_free).text);
    printf("history    %s of %s signatures\n", show_count(stats->history_used).text,
           show_count(limits->history).text);
}

static void print_times(const pq_stats *stats)
{
    int64_t covered = outage_covered(stats);
    if (stats->products) {
        printf("oldest     %s ago (number %s, %s)\n",
               show_duration(MAX(clock_wall() - MAX(stats->oldest_time, 0), 0)).text,
               show_count(stats->oldest_seq).text, show_time(stats->oldest_time).text);
        printf("newest     %s ago (number %s)\n",
               show_duration(MAX(clock_wall() - MAX(stats->newest_time, 0), 0)).text,
               show_count(stats->newest_seq).text);
    }
    if (covered < 0)
        puts("covers     an outage of unknown length: too few products to tell");
    else if (!stats->has_evicted)
        printf("covers     an outage of about %s, at the rate so far\n",
               show_duration(covered).text);
    else
        printf("covers     an outage of %s now; the shortest stay so far was %s\n",
               show_duration(covered).text, show_duration(stats->shortest_stay).text);
}

static void print_cursors(const figures *found)
{
    table *rows = table_new("CURSOR\tKIND\tHOLD\tIN USE\t>BEHIND\t>BYTES");
    for (const pq_cursor_state *one = found->cursors; one < found->cursors + found->cursor_count;
         one++) {
        char name[4 * sizeof one->name];
        bool inbound = one->kind == PQ_CURSOR_INBOUND;
        table_add(rows, "%s\t%s\t%s\t%s\t%s\t%s", text_escape(name, sizeof name, one->name),
                  pq_cursor_kind_name(one->kind),
                  one->blocking    ? "blocking"
                  : one->hold.held ? "yes"
                                   : "no",
                  one->open ? "yes" : "no", inbound ? "-" : show_count(one->lag.products).text,
                  inbound ? "-" : show_size(one->lag.bytes).text);
    }
    table_print(rows, stdout);
}

static void print_text(const figures *found)
{
    const pq_stats *stats = &found->stats;
    if (stats->sync_failed)
        puts("A sync has failed, so nothing more is acknowledged: repair the disk, then restart.");
    print_fill(stats);
    print_times(stats);
    printf("so far     %s inserted, %s, %s evicted, %s deleted, %s damaged, %s\n",
           show_count(stats->inserted).text, show_amount(stats->duplicates, "duplicate").text,
           show_count(stats->evicted).text, show_count(stats->deleted).text,
           show_count(stats->damaged).text, show_amount(stats->gaps, "gap").text);
    print_cursors(found);
    table *rows = table_new("FEED\t>PRODUCTS\t>BYTES");
    for (void *at = json_object_iter(found->feeds); at;
         at = json_object_iter_next(found->feeds, at))
        table_add(rows, "%s\t%s\t%s", json_object_iter_key(at),
                  show_count(field_count(json_object_iter_value(at), "products")).text,
                  show_size(field_count(json_object_iter_value(at), "bytes")).text);
    table_print(rows, stdout);
}

static int run(const cli_args *args)
{
    pq *queue;
    int status = cli_open_queue(args, true, &queue);
    if (status != EXIT_DONE)
        return status;
    figures found = {.feeds = json_object()};
    pq_error error;
    if (pq_count_by_feed(queue, add_feed, found.feeds, &error) != PQ_OK ||
        pq_stat(queue, &found.stats, &error) != PQ_OK ||
        pq_cursor_list(queue, &found.cursors, &found.cursor_count, &error) != PQ_OK)
        status = cli_fail(&error);
    pq_close(queue);
    if (status == EXIT_DONE)
        (cli_flag(args, "json") ? print_json : print_text)(&found);
    free(found.cursors);
    json_decref(found.feeds);
    return status;
}

const cli_command stat_command = {
    .name = "stat",
    .summary = "show how full a queue is, what limits it, and how long an outage it covers",
    .example = "pqrelay stat -q queue",
    .options = {cli_queue_options, options},
    .run = run,
};
