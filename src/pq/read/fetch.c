#include "pq/read/fetch.h"

#include "base/clock.h"
#include "base/thread.h"
#include "pq/read/internal.h"

#include <sys/mman.h>
#include <unistd.h>

#define FETCH_SIZE (4 * MIB)
#define ADVICE_MAX (128 * KIB) /* the kernel may ignore the rest of a larger one */
#define LOOK_MIN (128 * KIB)   /* so that one look serves many small records */
/* What a fetch has just failed to bring is read in the ordinary way, and meets its error there. */
#define JUST_NOW (100 * MILLISECOND)

static void *run_fetch(void *argument)
{
    disk_fetch *fetch = argument;
    page_range pages = fetch->pages;
    for (uint8_t *at = pages.from; at < pages.to; at += ADVICE_MAX)
        madvise(at, MIN((size_t)(pages.to - at), ADVICE_MAX), MADV_WILLNEED);
    pq_prefetch(pages.from, (size_t)(pages.to - pages.from));
    fetch->ended = clock_steady();
    return NULL;
}

static void forget(disk_fetch *fetch)
{
    if (fetch->pages.from)
        pthread_join(fetch->thread, NULL);
    fetch->pages = (page_range){0};
}

void fetches_close(pq *queue)
{
    for (disk_fetch *fetch = queue->fetches; fetch < queue->fetches + FETCHES; fetch++)
        forget(fetch);
}

static page_range range_in_file(const pq *queue, uint8_t *from, size_t size)
{
    return (page_range){from, from + MIN(size, (size_t)(queue->map + queue->sections.end - from))};
}

/* False if there is no use in waiting for the page. */
static bool fetch_from(pq *queue, uint8_t *page)
{
    disk_fetch *spare = NULL;
    for (disk_fetch *fetch = queue->fetches; fetch < queue->fetches + FETCHES; fetch++) {
        int64_t ended = fetch->ended;
        bool running = fetch->pages.from && !ended;
        if (page >= fetch->pages.from && page < fetch->pages.to &&
            (running || clock_steady() - ended < JUST_NOW))
            return running;
        if (!running && (!spare || ended < spare->ended))
            spare = fetch;
    }
    if (!spare)
        return true;
    forget(spare);
    spare->pages = range_in_file(queue, page, FETCH_SIZE);
    spare->ended = 0;
    if (thread_start(&spare->thread, run_fetch, spare, NULL) != PQ_OK)
        spare->pages = (page_range){0};
    return spare->pages.from;
}

/* The first run of pages that are in memory, from the one that has `bytes`. */
static page_range run_in_memory(const pq *queue, const uint8_t *bytes, size_t size)
{
    size_t page = (size_t)getpagesize(), skew = (uintptr_t)bytes % page;
    page_range run = range_in_file(queue, (uint8_t *)bytes - skew, MAX(skew + size, LOOK_MIN));
    unsigned char present[PQ_READY_MAX / PAGE + 1];
    size_t length = (size_t)(run.to - run.from);
    if (mincore(run.from, length, present) != 0)
        return run;
    for (size_t at = 0; at < length; at += page)
        if (!(present[at / page] & 1))
            return (page_range){run.from, run.from + at};
    return run;
}

bool pq_reader_is_ready(pq_reader *reader, const void *bytes, size_t size)
{
    const uint8_t *from = bytes, *to = from + MIN(size, PQ_READY_MAX);
    page_range *known = &reader->in_memory;
    if (reader->queue->in_memory || !size || (from >= known->from && to <= known->to))
        return true;
    *known = run_in_memory(reader->queue, from, (size_t)(to - from));
    if (to <= known->to || !fetch_from(reader->queue, known->to))
        return true;
    reader->resumes = MAX(reader->resumes, clock_steady() + MILLISECOND);
    return false;
}
