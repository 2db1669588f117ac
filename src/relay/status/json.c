#include "relay/status/json.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "product/feed.h"
#include "product/gap.h"
#include "product/hasher.h"
#include "product/segment.h"
#include "relay/status/capacity.h"

#include <stdlib.h>

#define put json_object_set_new

json_t *json_of_text(const char *text)
{
    json_t *value = json_string(text);
    if (value)
        return value;
    size_t capacity = 4 * strlen(text) + 1;
    char *escaped = must_alloc(capacity, 1);
    value = json_string(text_escape(escaped, capacity, text));
    free(escaped);
    return value;
}

json_t *json_of_count(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, INT64_MAX));
}

json_t *json_of_time(int64_t time)
{
    return time ? json_string(show_exact_time(time).text) : json_null();
}

json_t *json_of_seconds(int64_t duration)
{
    return duration < 0 ? json_null() : json_real((double)duration / SECOND);
}

json_t *json_of_text_or_null(const char *text)
{
    return *text ? json_of_text(text) : json_null();
}

static json_t *json_of_hex(const void *bytes, size_t size)
{
    char hex[2 * PQ_ID_MAX + 1];
    return json_string(hex_encode(hex, bytes, MIN(size, PQ_ID_MAX)));
}

static json_t *json_of_segment(const pq_segment *segment)
{
    json_t *object = json_object();
    put(object, "run", json_of_hex(segment->run, sizeof segment->run));
    put(object, "offset", json_of_count(segment->offset));
    uint64_t total = segment->last ? segment->offset + segment->size : segment->total;
    put(object, "total", total ? json_of_count(total) : json_null());
    put(object, "last", json_boolean(segment->last));
    return object;
}

json_t *json_of_product(const pq_product *product)
{
    const pq_info *info = &product->info;
    char digest[2 * PQ_DIGEST_MAX + 1];
    pq_info file = pq_segment_file(info);
    hex_encode(digest, file.digest, digest_size(info));
    json_t *object = json_object();
    put(object, "seq", json_of_count(product->seq));
    put(object, "id", json_of_text(info->id));
    if (!text_is_utf8(info->id))
        put(object, "id_hex", json_of_hex(info->id, strlen(info->id)));
    put(object, "feed", json_of_text(feed_show(info).text));
    put(object, "size", json_of_count(info->size));
    put(object, "created", json_string(show_exact_time(info->created).text));
    put(object, "inserted", json_string(show_exact_time(product->inserted).text));
    put(object, "origin", json_of_text(info->origin));
    put(object, "number", json_of_count(info->number));
    put(object, "version", json_integer(info->version));
    put(object, "hops", json_integer(info->hops));
    put(object, "signature", json_of_hex(info->signature, sizeof info->signature));
    bool digested = product_is_counted(info) && load64(file.digest); /* an LDM's notice is not */
    put(object, "digest",
        digested ? json_sprintf("%s:%s", digest_name(info), digest) : json_null());
    pq_segment segment;
    if (pq_segment_of(info, &segment))
        put(object, "segment", json_of_segment(&segment));
    return object;
}

json_t *json_of_gap(const pq_gap_entry *entry)
{
    const pq_gap *gap = &entry->gap;
    json_t *object = json_object();
    put(object, "logged", json_of_time(entry->logged));
    put(object, "who", json_of_text(entry->who));
    put(object, "reason", json_string(gap_reason_name(gap->reason)));
    put(object, "count", gap->count ? json_of_count(gap->count) : json_null());
    put(object, "from", json_of_time(gap->from));
    put(object, "to", json_of_time(gap->to));
    put(object, "where", json_of_text_or_null(gap->where));
    put(object, "feeds", json_of_text_or_null(*gap_product(gap) ? "" : gap->feeds));
    put(object, "product", json_of_text_or_null(gap_product(gap)));
    put(object, "hops", json_integer(gap->hops));
    put(object, "id", json_of_hex(gap->id, sizeof gap->id));
    put(object, "message", json_of_text(gap_show(gap).text));
    return object;
}

static json_t *json_of_age(int64_t time)
{
    return json_of_seconds(time ? MAX(clock_wall() - time, 0) : 0);
}

json_t *json_of_cursor(const pq_cursor_state *cursor)
{
    json_t *object = json_object();
    put(object, "name", json_of_text(cursor->name));
    put(object, "kind", json_string(pq_cursor_kind_name(cursor->kind)));
    put(object, "seq", json_of_count(cursor->position.seq));
    put(object, "moved", json_of_time(cursor->moved));
    put(object, "open", json_boolean(cursor->open));
    put(object, "held", json_boolean(cursor->hold.held));
    put(object, "blocking", json_boolean(cursor->blocking));
    put(object, "lag_products", json_of_count(cursor->lag.products));
    put(object, "lag_bytes", json_of_count(cursor->lag.bytes));
    put(object, "lag_seconds", json_of_age(cursor->lag.oldest));
    return object;
}

json_t *json_of_stats(const pq_stats *stats)
{
    json_t *object = json_object();
#define PUT_COUNT(field) put(object, #field, json_of_count(stats->field))
    PUT_COUNT(products);
    PUT_COUNT(bytes);
    put(object, "capacity_bytes", json_of_count(stats->limits.size));
    put(object, "slots", json_of_count(stats->limits.slots));
    put(object, "max_product", json_of_count(stats->limits.max_product));
    put(object, "history", json_of_count(stats->limits.history));
    put(object, "limit", json_string(stats->slots_limit ? "slots" : "bytes"));
    PUT_COUNT(used_bytes);
    PUT_COUNT(used_slots);
    PUT_COUNT(history_used);
    PUT_COUNT(free_extents);
    PUT_COUNT(largest_free);
    PUT_COUNT(oldest_seq);
    PUT_COUNT(newest_seq);
    put(object, "oldest_time", json_of_time(stats->oldest_time));
    put(object, "newest_time", json_of_time(stats->newest_time));
    put(object, "oldest_seconds", json_of_age(stats->oldest_time));
    put(object, "shortest_stay_seconds", json_of_seconds(stats->shortest_stay));
    put(object, "covers_seconds", json_of_seconds(outage_covered(stats)));
    put(object, "created", json_of_time(stats->created));
    put(object, "sync_failed", json_boolean(stats->sync_failed));
    PUT_COUNT(inserted);
    PUT_COUNT(inserted_bytes);
    PUT_COUNT(duplicates);
    PUT_COUNT(evicted);
    PUT_COUNT(evicted_bytes);
    PUT_COUNT(damaged);
    PUT_COUNT(deleted);
    PUT_COUNT(gaps);
    PUT_COUNT(recoveries);
#undef PUT_COUNT
    return object;
}

char *json_to_text(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(value);
    if (!text)
        abort(); /* out of memory */
    return text;
}

void json_print_line(json_t *value)
{
    char *text = json_to_text(value);
    puts(text);
    free(text);
}
