#include "base/bytes.h"
#include "base/clock.h"
#include "cli/ldm/ldm.h"
#include "pq/inspect.h"

#include <inttypes.h>
#include <stdio.h>

static int64_t seconds_since(int64_t time)
{
    return (clock_wall() - time) / SECOND;
}

static int64_t oldest_age(const pq_stats *stats)
{
    return stats->products ? seconds_since(stats->oldest_time) : 0;
}

/* The queue's own peak counts content only. */
static uint64_t peak_bytes(const pq_stats *stats)
{
    return MAX(stats->peak_bytes, stats->used_bytes);
}

static void print_sizes(const pq_stats *stats)
{
    bool stayed = stats->shortest_stay >= 0;
    printf("%d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRId64
           " %" PRId64 " %" PRId64 " %" PRId64 " %" PRIu64 "\n",
           stats->has_evicted, stats->limits.size, peak_bytes(stats), stats->used_bytes,
           stats->limits.slots, stats->peak_products, stats->products, oldest_age(stats),
           stats->newest_time ? seconds_since(stats->newest_time) : -1,
           stayed ? stats->shortest_stay / SECOND : -1,
           stayed ? (int64_t)stats->shortest_stay_bytes : -1,
           stayed ? stats->shortest_stay_slots : 0);
}

static void log_row(const pq_stats *stats, bool extended)
{
    char peak[32] = "";
    if (extended)
        snprintf(peak, sizeof peak, " %11" PRIu64, peak_bytes(stats));
    ldm_log(LDM_NOTE,
            "%6" PRIu64 " %5" PRIu64 " %7" PRIu64 " %11" PRIu64 " %9" PRIu64 " %8" PRIu64
            " %9" PRIu64 " %9" PRIu64 " %4" PRId64 "%s",
            stats->products, stats->free_extents, stats->limits.slots - stats->used_slots,
            stats->used_bytes, stats->peak_products, stats->peak_free_extents,
            stats->limits.slots - stats->peak_products, stats->largest_free, oldest_age(stats),
            peak);
}

static int run(const ldm_args *args)
{
    int64_t interval = 0;
    pq *queue;
    if (!ldm_seconds(args, 'i', &interval) || !ldm_open_queue(args, &queue))
        return LDM_FAILED;
    cli_catch_stops(false);
    if (!args->flags['S'])
        ldm_log(LDM_NOTE,
                "nprods nfree  nempty      nbytes  maxprods  maxfree  minempty    maxext  age%s",
                args->flags['e'] ? "    maxbytes" : "");
    pq_stats stats;
    pq_error error;
    pq_status status;
    while ((status = pq_stat(queue, &stats, &error)) == PQ_OK) {
        if (args->flags['S'])
            print_sizes(&stats);
        else
            log_row(&stats, args->flags['e']);
        if (!ldm_repeat_after(interval))
            break;
    }
    pq_close(queue);
    return status == PQ_OK ? 0 : ldm_fail(&error, LDM_FAILED);
}

const ldm_command pqmon_ldm = {"pqmon", "i:eSq:", "[-i interval] [-e] [-S] [-q queue]", 0, run};
