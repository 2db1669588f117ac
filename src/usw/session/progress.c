#include "usw/session/progress.h"

#include "base/bytes.h"
#include "base/text.h"

#include <pqrelay/segment.h>

#define LARGE (8 * MIB)

void usw_progress_begin(usw_progress *progress, const pq_info *info, uint64_t carried)
{
    pq_segment part;
    bool cut = pq_segment_of(info, &part);
    if (!(progress->in_hand = cut || info->size > LARGE))
        return;
    if (!cut)
        part = (pq_segment){.size = info->size, .total = info->size, .last = true};
    text_copy(progress->id, sizeof progress->id, info->id);
    progress->bytes = part.offset;
    progress->total = part.total;
    progress->end = part.last ? part.offset + part.size : 0;
    usw_progress_add(progress, carried);
}

void usw_progress_add(usw_progress *progress, uint64_t size)
{
    if (progress->in_hand && (progress->bytes += size) == progress->end)
        progress->bytes = 0;
}
