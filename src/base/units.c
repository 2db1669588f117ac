#include "base/units.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#define DIGITS "0123456789"

typedef struct unit {
    const char *name;
    double factor;
} unit;

/* A decimal number, then one of the units in any case. */
static bool parse_quantity(const char *text, const unit *units, size_t count, uint64_t *quantity)
{
    size_t length = strspn(text, DIGITS ".");
    char *end;
    long double number = strtold(text, &end);
    if (length == 0 || end != text + length)
        return false;
    end += *end == ' ';
    for (size_t i = 0; i < count; i++) {
        long double value = number * units[i].factor + 0.5L;
        if (strcasecmp(end, units[i].name) == 0 && value < 0x1p62L) {
            *quantity = (uint64_t)value;
            return true;
        }
    }
    return false;
}

pq_status parse_count(const char *text, uint64_t *count, pq_error *error)
{
    errno = 0;
    *count = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, DIGITS)] || errno)
        return error_set(error, PQ_INVALID, "\"%s\" is not a whole number below 2^64", text);
    return PQ_OK;
}

pq_status parse_size(const char *text, uint64_t *bytes, pq_error *error)
{
    static const unit units[] = {
        {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},  {"KiB", 0x1p10},
        {"M", 0x1p20},   {"MB", 0x1p20}, {"MiB", 0x1p20}, {"G", 0x1p30},   {"GB", 0x1p30},
        {"GiB", 0x1p30}, {"T", 0x1p40},  {"TB", 0x1p40},  {"TiB", 0x1p40},
    };
    if (!parse_quantity(text, units, COUNT_OF(units), bytes))
        return error_set(error, PQ_INVALID, "\"%s\" is not a size, such as 500M (K, M, G or T)",
                         text);
    return PQ_OK;
}

pq_status parse_duration(const char *text, int64_t *duration, pq_error *error)
{
    static const unit units[] = {{"ms", 1e3},   {"s", 1e6},    {"m", 60e6},
                                 {"min", 60e6}, {"h", 3600e6}, {"d", 86400e6}};
    uint64_t value = 0;
    if (strcmp(text, "0") != 0 && !parse_quantity(text, units, COUNT_OF(units), &value))
        return error_set(error, PQ_INVALID,
                         "\"%s\" is not a duration, such as 30s (ms, s, m, h or d)", text);
    *duration = (int64_t)value;
    return PQ_OK;
}

pq_status parse_retry(const char *text, int64_t *duration, pq_error *error)
{
    if (strcasecmp(text, "forever") == 0)
        *duration = INT64_MAX;
    else if (parse_duration(text, duration, NULL) != PQ_OK)
        return error_set(error, PQ_INVALID, "\"%s\" is neither a duration, such as 1h, nor forever",
                         text);
    return PQ_OK;
}

pq_status parse_rate(const char *text, uint64_t *bytes_per_second, pq_error *error)
{
    static const unit units[] = {{"bit", 0.125}, {"kbit", 125}, {"Mbit", 125e3}, {"Gbit", 125e6},
                                 {"B", 1},       {"kB", 1e3},   {"MB", 1e6},     {"GB", 1e9}};
    /* "500Mb" could be bits or bytes. */
    if (!parse_quantity(text, units, COUNT_OF(units), bytes_per_second) || !*bytes_per_second ||
        text[strlen(text) - 1] == 'b')
        return error_set(error, PQ_INVALID, "\"%s\" is not a rate, such as 500Mbit or 60MB", text);
    return PQ_OK;
}

/* Returns what follows the seconds, or NULL. */
static const char *parse_calendar(const char *text, struct tm *fields)
{
    static const char *const formats[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S",
                                          "%Y-%m-%dT%H:%M",    "%Y-%m-%d %H:%M",
                                          "%Y%m%dT%H%M%S",     "%Y-%m-%d"};
    for (size_t i = 0; i < COUNT_OF(formats) && strspn(text, DIGITS) >= 4; i++) {
        *fields = (struct tm){0};
        const char *rest = strptime(text, formats[i], fields);
        if (rest)
            return rest;
    }
    return NULL;
}

static bool parse_iso_time(const char *text, int64_t *time)
{
    struct tm fields, zone = {0};
    const char *rest = parse_calendar(text, &fields);
    if (!rest)
        return false;
    int64_t fraction = 0;
    if (*rest == '.')
        for (int64_t place = SECOND / 10; isdigit((unsigned char)*++rest); place /= 10)
            fraction += (*rest - '0') * place;
    if (*rest)
        rest = strptime(rest, "%z", &zone);
    int day = fields.tm_mday;
    *time = (timegm(&fields) - zone.tm_gmtoff) * SECOND + fraction;
    return rest && !*rest && fields.tm_mday == day;
}

pq_status parse_time(const char *text, int64_t now, int64_t *time, pq_error *error)
{
    int64_t ago = 0;
    if (strcasecmp(text, "now") == 0 || parse_duration(text, &ago, NULL) == PQ_OK)
        *time = now - ago;
    else if (!parse_iso_time(text, time))
        return error_set(error, PQ_INVALID,
                         "\"%s\" is not a time, such as 2024-03-01T00:10:00Z, or 2h for two hours "
                         "ago",
                         text);
    return PQ_OK;
}

shown show_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    shown out = {""};
    for (int i = 0, used = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            out.text[used++] = ',';
        out.text[used++] = digits[i];
    }
    return out;
}

shown show_amount(uint64_t count, const char *noun)
{
    shown out = show_count(count);
    size_t used = strlen(out.text);
    snprintf(out.text + used, sizeof out.text - used, " %s%s", noun, count == 1 ? "" : "s");
    return out;
}

static shown show_scaled(double value, double step, const char *const names[5])
{
    size_t i = 0;
    for (; value >= 999.5 && i < 4; i++)
        value /= step;
    shown out;
    snprintf(out.text, sizeof out.text, "%.*f %s", i > 0 && value < 99.95, value, names[i]);
    return out;
}

shown show_size(uint64_t bytes)
{
    return show_scaled((double)bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB"});
}

shown show_rate(double bytes_per_second)
{
    return show_scaled(bytes_per_second, 1000,
                       (const char *[]){"B/s", "kB/s", "MB/s", "GB/s", "TB/s"});
}

shown show_duration(int64_t duration)
{
    static const unit units[] = {{"d", 86400e6}, {"h", 3600e6}, {"min", 60e6}, {"s", 1e6}};
    unit chosen = {duration ? "ms" : "s", 1e3};
    for (size_t i = COUNT_OF(units); i-- > 0;)
        if ((double)duration >= units[i].factor * (i == 3 ? 1 : 2))
            chosen = units[i];
    double value = (double)duration / chosen.factor;
    shown out;
    snprintf(out.text, sizeof out.text, value < 10 ? "%.2g %s" : "%.0f %s", value, chosen.name);
    return out;
}

static shown show_calendar(int64_t time, bool exact)
{
    int64_t fraction = (time % SECOND + SECOND) % SECOND;
    time_t seconds = time / SECOND - (time % SECOND < 0);
    struct tm fields;
    shown out;
    size_t used = strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&seconds, &fields));
    snprintf(out.text + used, sizeof out.text - used, exact ? ".%06" PRId64 "Z" : "Z", fraction);
    return out;
}

shown show_time(int64_t time)
{
    return show_calendar(time, false);
}

shown show_exact_time(int64_t time)
{
    return show_calendar(time, true);
}
