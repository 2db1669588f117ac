/* A rate that may go by the time of day, in UTC: "100Mbit 08:00-18:00, 1Gbit". */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum { TIMETABLE_PERIODS = 12 };

/* Rates are in bytes a second, and 0 is no limit. All zeros has none at any time. */
typedef struct timetable {
    uint64_t otherwise;
    unsigned count;
    struct timetable_period {
        uint64_t rate;
        int start, length; /* in minutes; it may run past midnight */
    } periods[TIMETABLE_PERIODS];
} timetable;

pq_status timetable_parse(const char *text, timetable *rates, pq_error *error);

/* The rate in force now. Cheap enough to ask at every step. */
uint64_t timetable_rate(const timetable *rates);
