/* Time. Every time and duration in pqrelay is an int64_t of microseconds. */
#pragma once

#include <stdint.h>

#define MILLISECOND INT64_C(1000)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

int64_t clock_wall(void);   /* since 1970, UTC; may step */
int64_t clock_steady(void); /* never steps; the same in every process on a host */
