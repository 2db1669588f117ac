/* The continuity of a run. Where two spans meet, both must give the same link for that place, so
 * two contents are never joined. A segment overlaps another only if a relay has cut one of them
 * again, and then they have the same link. */
#include "product/segment.h"

#include "base/bytes.h"
#include "base/error.h"

#include <inttypes.h>

typedef struct pq_span span;

static bool same(const uint8_t *a, const uint8_t *b)
{
    return memcmp(a, b, PQ_SIGNATURE_SIZE) == 0;
}

/* Whether `added`, which is one segment, agrees that the byte before `place` has this link. */
static bool agrees_at(const span *added, uint64_t place, const uint8_t *link)
{
    if (place < added->start || place > added->end)
        return true;
    return same(place == added->start ? added->previous : added->link, link);
}

static bool belongs(const pq_run *run, const pq_segment *segment, const span *added)
{
    if (!run->count)
        return true;
    if (run->count > PQ_RUN_SPANS || !same(run->id, segment->run) || run->total != segment->total)
        return false;
    for (const span *other = run->spans; other < run->spans + run->count; other++)
        if (!agrees_at(added, other->start, other->previous) ||
            !agrees_at(added, other->end, other->link))
            return false;
    if (run->size)
        return segment->last ? added->end == run->size : added->end < run->size;
    return !segment->last || added->end > run->spans[run->count - 1].end;
}

static void widen(span *joined, const span *other)
{
    if (other->start < joined->start) {
        joined->start = other->start;
        memcpy(joined->previous, other->previous, PQ_SIGNATURE_SIZE);
    }
    if (other->end > joined->end) {
        joined->end = other->end;
        memcpy(joined->link, other->link, PQ_SIGNATURE_SIZE);
    }
}

pq_status pq_run_add(pq_run *run, const pq_segment *segment, pq_error *error)
{
    span joined = {.start = segment->offset, .end = segment->offset + segment->size};
    memcpy(joined.previous, segment->previous, PQ_SIGNATURE_SIZE);
    memcpy(joined.link, segment->link, PQ_SIGNATURE_SIZE);
    if (!belongs(run, segment, &joined))
        return error_set(error, PQ_INVALID,
                         "the segment at byte %" PRIu64 " does not belong with the others",
                         segment->offset);
    size_t first = 0, after;
    uint64_t had = 0;
    while (first < run->count && run->spans[first].end < joined.start)
        first++;
    for (after = first; after < run->count && run->spans[after].start <= joined.end; after++) {
        had += run->spans[after].end - run->spans[after].start;
        widen(&joined, &run->spans[after]);
    }
    if (had == joined.end - joined.start)
        return error_set(error, PQ_DUPLICATE, "the segment has come already");
    if (after == first && run->count == PQ_RUN_SPANS)
        return error_set(error, PQ_INVALID, "its segments have come in more than %d stretches",
                         PQ_RUN_SPANS);
    memmove(run->spans + first + 1, run->spans + after, (run->count - after) * sizeof(span));
    run->spans[first] = joined;
    run->count = run->count + 1 - (after - first);
    run->bytes += joined.end - joined.start - had;
    run->total = segment->total;
    if (segment->last)
        run->size = joined.end;
    memcpy(run->id, segment->run, PQ_SIGNATURE_SIZE);
    return PQ_OK;
}

int pq_run_is_whole(const pq_run *run)
{
    return run->size && run->bytes == run->size;
}
