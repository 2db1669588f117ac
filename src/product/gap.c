#include "product/gap.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "product/description.h"

#include <stdio.h>

typedef struct encoded_gap {
    uint64_t seal; /* of all after `hops` */
    uint8_t hops, reason, reserved[6];
    uint8_t id[PQ_SIGNATURE_SIZE];
    uint64_t count;
    int64_t from, to;
    char where[64], feeds[128];
} encoded_gap;

_Static_assert(sizeof(encoded_gap) == GAP_SIZE &&
                   offsetof(encoded_gap, hops) == DESCRIPTION_HOPS_AT,
               "part of the file format and the protocol");

static const struct {
    const char *name, *fate;
} reasons[] = {
    {"unknown", "%s lost at %s"},
    [PQ_GAP_EVICTED] = {"evicted", "%s evicted from the queue at %s before being read"},
    [PQ_GAP_DAMAGED] = {"damaged", "%s found damaged at %s"},
    [PQ_GAP_DELETED] = {"deleted", "%s deleted at %s"},
    [PQ_GAP_TOO_BIG] = {"too_big", "%s too big for the queue at %s"},
    [PQ_GAP_RELEASED] = {"released", "%s released from a hold at %s"},
    [PQ_GAP_REPLACED] = {"replaced", "%s perhaps lost: the queue at %s was replaced or restored"},
    [PQ_GAP_HOPS] = {"hops", "%s dropped at %s, after too many hops"},
    [PQ_GAP_REFUSED] = {"refused", "%s refused at %s"},
    [PQ_GAP_FAILED] = {"failed", "%s not filed: the action of %s failed for "},
    [PQ_GAP_UNRESUMED] = {"unresumed", "%s perhaps lost: %s did not resume where the link stopped"},
    [PQ_GAP_UNFIT] = {"unfit", "%s not fit for a link's protocol at %s"},
};

static uint64_t seal_of(const encoded_gap *coded)
{
    size_t start = offsetof(encoded_gap, reason);
    return checksum_of((const char *)coded + start, sizeof *coded - start);
}

void gap_encode(const pq_gap *gap, uint8_t to[GAP_SIZE])
{
    encoded_gap coded = {.hops = gap->hops,
                         .reason = gap->reason,
                         .count = gap->count,
                         .from = gap->from,
                         .to = gap->to};
    memcpy(coded.id, gap->id, sizeof coded.id);
    text_copy(coded.where, sizeof coded.where, gap->where);
    text_copy(coded.feeds, sizeof coded.feeds, gap->feeds);
    coded.seal = seal_of(&coded);
    memcpy(to, &coded, sizeof coded);
}

bool gap_decode(const uint8_t from[GAP_SIZE], pq_gap *gap)
{
    encoded_gap coded;
    memcpy(&coded, from, sizeof coded);
    *gap = (pq_gap){.hops = coded.hops,
                    .reason = coded.reason,
                    .count = coded.count,
                    .from = coded.from,
                    .to = coded.to};
    memcpy(gap->id, coded.id, sizeof gap->id);
    text_copy(gap->where, sizeof gap->where, coded.where);
    text_copy(gap->feeds, sizeof gap->feeds, coded.feeds);
    return coded.seal == seal_of(&coded);
}

void gap_identify(pq_gap *gap, const uint8_t *queue_id, uint64_t seq)
{
    uint64_t facts[] = {load64(queue_id), load64(queue_id + 8), seq, gap->reason, gap->count};
    store64(gap->id, checksum_seeded(facts, sizeof facts, 1));
    store64(gap->id + 8, checksum_seeded(facts, sizeof facts, 2));
}

bool gap_is_missed(const pq_gap *gap)
{
    return !gap->hops && gap->reason != PQ_GAP_DELETED;
}

pq_gap gap_of_rule(const char *file, unsigned line)
{
    pq_gap gap = {.reason = PQ_GAP_FAILED};
    snprintf(gap.where, sizeof gap.where, "%.50s:%u", basename(file), line);
    return gap;
}

void gap_add_failed(pq_gap *gap, const pq_product *product)
{
    if (!product->seq)
        return;
    if (!gap->count++) { /* each failure is a gap of its own, be it of the same product */
        gap->from = product->inserted;
        store64(gap->id, product->seq);
        store64(gap->id + 8, (uint64_t)clock_wall());
    }
    gap->to = product->inserted;
    const char *id = product->info.id;
    size_t length = strlen(id), most = sizeof gap->feeds - 1;
    memset(gap->feeds, 0, sizeof gap->feeds);
    text_copy(gap->feeds, sizeof gap->feeds, id + length - MIN(length, most));
    for (size_t i = 0; length > most && (i < 3 || (gap->feeds[i] & 0xc0) == 0x80); i++)
        gap->feeds[i] = '.'; /* and leaves no half of a character */
}

const char *gap_product(const pq_gap *gap)
{
    return gap->reason == PQ_GAP_FAILED ? gap->feeds : "";
}

static size_t known(uint8_t reason)
{
    return reason < COUNT_OF(reasons) ? reason : 0;
}

const char *gap_reason_name(uint8_t reason)
{
    return reasons[known(reason)].name;
}

gap_text gap_show(const pq_gap *gap)
{
    char count[48] = "", times[96] = "", fate[160];
    bool one = gap->count == 1;
    if (gap->count)
        snprintf(count, sizeof count, "up to %s ", show_count(gap->count).text);
    if (gap->from && gap->from / SECOND == gap->to / SECOND)
        snprintf(times, sizeof times, " of %s", show_time(gap->from).text);
    else if (gap->from && gap->to)
        snprintf(times, sizeof times, " from %s to %s", show_time(gap->from).text,
                 show_time(gap->to).text);
    else if (gap->from || gap->to)
        snprintf(times, sizeof times, " %s %s", gap->from ? "after" : "until",
                 show_time(gap->from ? gap->from : gap->to).text);
    snprintf(fate, sizeof fate, reasons[known(gap->reason)].fate, one ? "was" : "were",
             *gap->where ? gap->where : "this relay");
    gap_text out;
    snprintf(out.text, sizeof out.text, "%sproduct%s%s %s", count, one ? "" : "s", times, fate);
    if (gap->reason == PQ_GAP_FAILED)
        snprintf(strchr(out.text, '\0'), sizeof out.text - strlen(out.text), "\"%s\"%s",
                 gap_product(gap), one ? "" : " or earlier ones");
    return out;
}
