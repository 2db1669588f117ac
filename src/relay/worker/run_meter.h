/* Shows in a row how far a watcher or link has come in a large file, and how fast it has lately. */
#pragma once

#include "relay/worker/counters.h"

/* Zero it. Times are by clock_steady(). */
typedef struct run_meter {
    row_run shown;
    int64_t moved;
    struct run_sample {
        int64_t time;
        uint64_t bytes;
    } older, newer;
} run_meter;

/* Call it at each turn, even if nothing has moved. With no bytes there is no such file. */
void run_meter_show(run_meter *meter, counter_row *row, const char *id, uint64_t bytes,
                    uint64_t total);
