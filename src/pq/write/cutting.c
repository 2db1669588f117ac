#include "pq/write/cutting.h"

#include "base/error.h"
#include "base/units.h"
#include "pq/cursor/hold.h"
#include "pq/file/upgrade.h"
#include "pq/from_file.h"
#include "pq/lock/handles.h"
#include "pq/write/eviction.h"

bool pq_may_cut(const pq *queue, uint64_t size, uint64_t split)
{
    return segment_must_cut(size, queue->limits.max_product, split) ||
           eviction_check_size(queue, DESCRIPTION_MAX, size, NULL) != PQ_OK;
}

pq_status pq_check_readable(pq *queue, uint64_t size, pq_error *error)
{
    if (size <= queue->limits.size || handles_exist(queue->fd))
        return PQ_OK;
    FOR_EACH_CURSOR (queue, cursor)
        if (cursor_holds(cursor))
            return PQ_OK;
    return error_set(
        error, PQ_TOO_BIG,
        "too big: it is larger than the queue %s (%s), and nothing reads or holds that "
        "queue: start its relay or a reader first, or enlarge it with \"pqrelay resize\"",
        queue->path, show_size(queue->limits.size).text);
}

pq_status cutting_choose(pq *queue, const pq_info *info, cutter_input kind, uint64_t size,
                         uint64_t split, cutter **cutting, pq_error *error)
{
    uint64_t most = queue->limits.max_product, cut = segment_cut_size(most, split);
    bool fits = eviction_check_size(queue, description_size(info), size, NULL) == PQ_OK;
    if (size <= cut || (fits && !segment_must_cut(size, most, split)))
        return PQ_OK;
    pq_status status =
        eviction_check_size(queue, description_size(info) + SEGMENT_LINE_MAX, cut, error);
    if (status == PQ_OK && (status = upgrade_format(queue, false, error)) == PQ_OK)
        status = cutter_new(info, kind, cut, cutting, error);
    return status == PQ_TOO_BIG && fits ? PQ_OK : status;
}
