#include "relay/worker/run_meter.h"

#include "base/text.h"

#include <string.h>

/* The rate is that of the last one or two of these, and unknown at the very start. */
#define WINDOW (30 * SECOND)
#define SHORTEST (250 * MILLISECOND)
#define IDLE (2 * MINUTE)

static void measure(run_meter *meter, const char *id, uint64_t bytes, uint64_t total)
{
    row_run *shown = &meter->shown;
    int64_t now = clock_steady();
    struct run_sample sample = {now, bytes};
    if (!shown->bytes || bytes < shown->bytes ||
        strncmp(shown->id, id, sizeof shown->id - 1) != 0) {
        *meter = (run_meter){.older = sample, .newer = sample};
        text_copy(shown->id, sizeof shown->id, id);
    }
    if (bytes != shown->bytes) {
        meter->moved = now;
        if (now - meter->newer.time >= WINDOW) {
            meter->older = meter->newer;
            meter->newer = sample;
        }
    }
    int64_t span = now - meter->older.time;
    shown->bytes = bytes;
    shown->total = total;
    shown->is_idle = now - meter->moved > IDLE;
    shown->bytes_per_second = span < SHORTEST || shown->is_idle
                                  ? 0
                                  : (double)(bytes - meter->older.bytes) * SECOND / (double)span;
}

void run_meter_show(run_meter *meter, counter_row *row, const char *id, uint64_t bytes,
                    uint64_t total)
{
    if (!bytes && !meter->shown.bytes)
        return;
    measure(meter, id, bytes, total);
    counters_set_runs(row, (row_run[ROW_RUNS]){meter->shown});
}
