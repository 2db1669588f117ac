#include "relay/link/ldm/screen.h"

#include "product/segment.h"

/* An age that was taken vouches for this much more, or each offer's delay would need another. */
#define WINDOW_STEP (10 * SECOND)
#define ASK_AGAIN SECOND

/* What any LDM's queue is trusted to have room for. It drops what is too big without a word. */
#define LEAST_ROOM (64 * KIB)

#define TOO_OLD "it is too old for that LDM; raise its max-latency and time-offset"
#define TOO_BIG "it is too big for that LDM's queue"

static ldm_passage withhold(ldm_screen *self, const usw_product *product, pq_gap_reason reason,
                            const char *cause, usw_figures *figures)
{
    if (product->inserted >= self->owed_since && product_is_counted(&product->info))
        ldm_drops_add(&self->drops, reason, product, cause, figures);
    return LDM_WITHHELD;
}

static bool is_doubted(const ldm_screen *self, const usw_product *product)
{
    return product->inserted >= self->owed_since &&
           product->info.created < clock_wall() - self->window;
}

static bool is_large(const ldm_screen *self, const usw_product *product)
{
    return product->info.size > MAX(self->room, LEAST_ROOM);
}

static const char *fault_of(const pq_info *info)
{
    if (product_is_reserved(info))
        return "it was cut into segments; raise max-product= or split= to keep it whole";
    if (!info->feed_mask)
        return "its feed is not one of LDM's; add ldm-feed=EXP to the line";
    return ldm_product_fault(info);
}

ldm_passage ldm_screen_judge(ldm_screen *self, const usw_product *product, pq_info *info,
                             usw_figures *figures)
{
    *info = product->info;
    if (*info->feed)
        info->feed_mask = self->ldm_feed;
    info->feed = "";
    const char *fault = fault_of(info);
    if (self->to < LDM_TIME_END && info->created > self->to)
        return LDM_WITHHELD;
    if (fault && product_is_counted(info))
        ldm_drops_add(&self->drops, PQ_GAP_UNFIT, product, fault, figures);
    if (fault)
        return LDM_WITHHELD;
    if (info->created < self->from)
        return withhold(self, product, PQ_GAP_REFUSED, TOO_OLD, figures);
    if (!selector_matches(self->accepted, info))
        return withhold(self, product, PQ_GAP_REFUSED, "no ACCEPT line there admits it", figures);
    if (is_large(self, product))
        return LDM_LARGE;
    return is_doubted(self, product) ? LDM_DOUBTED : LDM_PASSED;
}

bool ldm_screen_may_be_too_big(const ldm_screen *self, const usw_product *product)
{
    return is_large(self, product) && !is_doubted(self, product);
}

void ldm_screen_too_big(ldm_screen *self, const usw_product *product, usw_figures *figures)
{
    withhold(self, product, PQ_GAP_REFUSED, TOO_BIG, figures);
}

void ldm_screen_answered(ldm_screen *self, const usw_product *product, bool wanted,
                         usw_figures *figures)
{
    bool doubted = is_doubted(self, product);
    if (wanted || !doubted)
        self->room = MAX(self->room, product->info.size);
    if (!doubted) {
        figures->duplicates += !wanted;
    } else if (wanted) {
        self->window = clock_wall() - product->info.created + WINDOW_STEP;
    } else {
        self->refused_at = clock_steady();
        ldm_screen_unasked(self, product, figures);
    }
}

void ldm_screen_unasked(ldm_screen *self, const usw_product *product, usw_figures *figures)
{
    withhold(self, product, PQ_GAP_REFUSED, TOO_OLD, figures);
}

bool ldm_screen_is_hopeful(const ldm_screen *self)
{
    return !self->refused_at || clock_steady() - self->refused_at >= ASK_AGAIN;
}
