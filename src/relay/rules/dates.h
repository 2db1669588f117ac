/* The (DD:selector) forms, which complete a bulletin's day of the month from its creation time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

enum { DATE_FIELD_MAX = 32 };

/* Day `day` (1 to 31) of the next, same or previous month: the first of these that is at most one
 * day after `created`. Day 0 is the creation date. The time of day is that of `created`. */
struct tm date_of_day(const struct tm *created, int day);

/* Writes the field that a selector such as "yyyy" names. False if there is no such selector. */
bool date_field(const struct tm *date, const char *selector, size_t size, char to[DATE_FIELD_MAX]);
