#include "relay/link/ldm/drops.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "product/gap.h"
#include "relay/common/log.h"

static void record(const ldm_drops *self, struct ldm_drop *drop)
{
    if (drop->gap.count && !drop->recorded)
        pq_gap_log(self->queue, &drop->gap, self->who, NULL);
    drop->recorded = true;
}

static void begin(const ldm_drops *self, struct ldm_drop *drop, pq_gap_reason reason, uint64_t seq)
{
    record(self, drop);
    *drop = (struct ldm_drop){.gap = {.reason = (uint8_t)reason, .from = INT64_MAX},
                              .began = clock_steady()};
    text_copy(drop->gap.where, sizeof drop->gap.where, self->receiver);
    if (self->feeds && strlen(self->feeds) < sizeof drop->gap.feeds)
        text_copy(drop->gap.feeds, sizeof drop->gap.feeds, self->feeds);
    gap_identify(&drop->gap, pq_id(self->queue), seq);
}

void ldm_drops_add(ldm_drops *self, pq_gap_reason reason, const usw_product *product,
                   const char *cause, usw_figures *figures)
{
    figures->lost++;
    if (!self->who)
        return;
    if (self->cursor)
        pq_cursor_lost(self->cursor,
                       product ? product->seq : pq_cursor_live(self->cursor, NULL).seq);
    struct ldm_drop *drop = reason == PQ_GAP_UNFIT ? &self->unfit : &self->refused;
    int64_t time = product ? product->inserted : clock_wall();
    if (!drop->gap.count || clock_steady() - drop->began >= MINUTE) {
        begin(self, drop, reason, product ? product->seq : (uint64_t)time);
        figures->gaps++;
        if (product)
            log_warn("gap for %s: it does not get \"%.200s\": %s", self->receiver, product->info.id,
                     cause);
        else
            log_warn("gap for %s: %s", self->receiver, cause);
    }
    drop->gap.count++;
    drop->gap.from = MIN(drop->gap.from, time);
    drop->gap.to = MAX(drop->gap.to, time);
    drop->recorded = false;
}

void ldm_drops_record(ldm_drops *self)
{
    record(self, &self->unfit);
    record(self, &self->refused);
}
