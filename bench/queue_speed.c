/* The queue's speed through its library, for bench/inserts.py. Each mode prints its figures.
 *
 * - queue_speed QUEUE batch|single COUNT: products of 100 B a second, into a queue that it fills
 * - queue_speed QUEUE spread COUNT: bytes a second, least fill, and what large products evict
 * - queue_speed QUEUE recover COUNT: seconds to open it after a writer was killed
 */
#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "pq/inspect.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BATCH = 512, SMALL = 100, LARGEST = 1000000 };

static pq_error error;

static void check(pq_status status)
{
    if (status != PQ_OK)
        errx(EXIT_FAILURE, "%s", error.message);
}

static double seconds_since(int64_t start)
{
    return (double)(clock_steady() - start) / SECOND;
}

static pq_stats stats_of(pq *queue)
{
    pq_stats stats;
    check(pq_stat(queue, &stats, &error));
    return stats;
}

static void insert_small(pq *queue, uint64_t count, size_t batch)
{
    static pq_item items[BATCH];
    static char ids[BATCH][32], contents[BATCH][SMALL];
    static uint64_t number;
    for (uint64_t done = 0; done < count; done += batch) {
        for (size_t i = 0; i < batch; i++) {
            snprintf(ids[i], sizeof ids[i], "SAUS70 KWBC %" PRIu64, ++number);
            store64(contents[i], number);
            items[i] = (pq_item){.info = {.id = ids[i], .feed = "IDS|DDPLUS", .size = SMALL},
                                 .content = contents[i]};
        }
        check(batch > 1 ? pq_insert_batch(queue, items, batch, &error)
                        : pq_insert(queue, &items->info, items->content, &error));
    }
    check(pq_sync(queue, &error));
}

/* Until the history is full too, as it is in a queue that has run for a while. */
static void fill(pq *queue)
{
    insert_small(queue, pq_limits_of(queue).slots + pq_limits_of(queue).history, BATCH);
}

static void time_small(pq *queue, uint64_t count, size_t batch)
{
    fill(queue);
    int64_t start = clock_steady();
    insert_small(queue, count, batch);
    printf("%f\n", (double)round_up(count, batch) / seconds_since(start));
}

static void time_spread(pq *queue, uint64_t count)
{
    uint8_t *content = must_alloc(LARGEST, 1);
    memset(content, 'x', LARGEST);
    uint64_t bytes = 0, large_bytes = 0, evicted_for_large = 0;
    double least_fill = 1, worst = 0;
    int64_t start = 0;
    pq_stats before = stats_of(queue);
    for (uint64_t number = 0, timed = 0; timed < count; number++) {
        char id[32];
        snprintf(id, sizeof id, "%" PRIu64, number);
        pq_info info = {.id = id,
                        .size = (uint64_t)(SMALL * pow((double)LARGEST / SMALL, drand48()))};
        check(pq_insert(queue, &info, content, &error));
        pq_stats after = stats_of(queue);
        uint64_t evicted = after.evicted_bytes - before.evicted_bytes;
        before = after;
        if (after.evicted_bytes < after.limits.size) {
            start = clock_steady();
            continue;
        }
        timed++;
        bytes += info.size;
        least_fill = MIN(least_fill, (double)after.bytes / (double)after.limits.size);
        if (info.size >= LARGEST / 2) {
            large_bytes += info.size;
            evicted_for_large += evicted;
            worst = MAX(worst, (double)evicted / (double)info.size);
        }
    }
    check(pq_sync(queue, &error));
    printf("%f %f %f %f\n", (double)bytes / seconds_since(start), least_fill,
           (double)evicted_for_large / (double)large_bytes, worst);
    free(content);
}

static void time_recovery(const char *path, uint64_t count)
{
    pq *queue;
    if (fork() == 0) {
        check(pq_open(path, NULL, &queue, &error));
        fill(queue);
        insert_small(queue, count, BATCH);
        raise(SIGKILL);
    }
    wait(NULL);
    int64_t start = clock_steady();
    check(pq_open(path, NULL, &queue, &error));
    double taken = seconds_since(start);
    pq_stats stats = stats_of(queue);
    if (stats.recoveries != 1 || stats.products != stats.limits.slots)
        errx(EXIT_FAILURE, "the queue was not recovered whole");
    printf("%f\n", taken);
    pq_close(queue);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: queue_speed QUEUE batch|single|spread|recover COUNT");
    uint64_t count = strtoull(argv[3], NULL, 10);
    if (strcmp(argv[2], "recover") == 0) {
        time_recovery(argv[1], count);
        return EXIT_SUCCESS;
    }
    pq *queue;
    check(pq_open(argv[1], NULL, &queue, &error));
    if (strcmp(argv[2], "spread") == 0)
        time_spread(queue, count);
    else
        time_small(queue, count, strcmp(argv[2], "batch") == 0 ? BATCH : 1);
    pq_close(queue);
    return EXIT_SUCCESS;
}
