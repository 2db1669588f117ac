#include "base/timetable.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MINUTES_A_DAY = 24 * 60 };

typedef struct timetable_period period;

static bool includes(const period *one, int minute)
{
    return (minute - one->start + MINUTES_A_DAY) % MINUTES_A_DAY < one->length;
}

/* Returns what follows HH:MM and any blanks, or NULL. */
static const char *parse_minute(const char *text, int *minute)
{
    struct tm fields = {0};
    const char *rest = strptime(text, " 24:00 ", &fields);
    if (!rest)
        rest = strptime(text, " %H:%M ", &fields);
    *minute = fields.tm_hour * 60 + fields.tm_min;
    return rest;
}

static pq_status add_period(timetable *rates, uint64_t rate, const char *times, pq_error *error)
{
    int start, end = 0;
    const char *rest = parse_minute(times, &start);
    if (!rest || *rest != '-' || !(rest = parse_minute(rest + 1, &end)) || *rest)
        return error_set(error, PQ_INVALID, "\"%s\" is not a period in UTC, such as 08:00-18:00",
                         times);
    if (start == end)
        return error_set(error, PQ_INVALID,
                         "%s ends when it starts; for the whole day give the rate alone", times);
    if (rates->count == TIMETABLE_PERIODS)
        return error_set(error, PQ_INVALID, "a timetable has at most %d periods",
                         TIMETABLE_PERIODS);
    period added = {rate, start, (end - start + MINUTES_A_DAY) % MINUTES_A_DAY};
    for (const period *other = rates->periods; other < rates->periods + rates->count; other++)
        if (includes(other, added.start) || includes(&added, other->start))
            return error_set(error, PQ_INVALID, "%s overlaps an earlier period", times);
    rates->periods[rates->count++] = added;
    return PQ_OK;
}

static pq_status add_entry(timetable *rates, char *entry, pq_error *error)
{
    uint64_t rate;
    entry += strspn(entry, " \t");
    pq_status status = parse_rate(strsep(&entry, " \t"), &rate, error);
    if (status != PQ_OK)
        return status;
    if (entry && *(entry += strspn(entry, " \t")))
        return add_period(rates, rate, entry, error);
    if (rates->otherwise)
        return error_set(error, PQ_INVALID,
                         "only one rate may be without a period, as in \"100Mbit 08:00-18:00, "
                         "1Gbit\"");
    rates->otherwise = rate;
    return PQ_OK;
}

pq_status timetable_parse(const char *text, timetable *rates, pq_error *error)
{
    *rates = (timetable){0};
    char *copy = must_copy(text), *rest = copy;
    pq_status status = PQ_OK;
    while (rest && status == PQ_OK)
        status = add_entry(rates, strsep(&rest, ","), error);
    free(copy);
    return status;
}

uint64_t timetable_rate(const timetable *rates)
{
    for (unsigned i = 0; i < rates->count; i++)
        if (includes(&rates->periods[i], (int)(clock_wall() % DAY / MINUTE)))
            return rates->periods[i].rate;
    return rates->otherwise;
}
