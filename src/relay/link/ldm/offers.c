#include "relay/link/ldm/offers.h"

#include "base/bytes.h"
#include "base/text.h"
#include "product/feed.h"
#include "product/gap.h"
#include "relay/common/log.h"

#define VIA "_v_"

static void add_gap(ldm_offers *self, pq_gap gap, uint64_t salt)
{
    const ldm_receiver_setup *setup = self->setup;
    if (gap.reason != PQ_GAP_TOO_BIG)
        text_copy(gap.where, sizeof gap.where, setup->sender);
    if (setup->feeds && strlen(setup->feeds) < sizeof gap.feeds)
        text_copy(gap.feeds, sizeof gap.feeds, setup->feeds);
    gap_identify(&gap, self->info.signature, salt);
    ldm_intake_add_gap(self->intake, &gap);
}

static void lose(ldm_offers *self, pq_gap_reason reason, const char *why)
{
    log_warn("dropping \"%s\" from %s: %s", self->id, self->setup->sender, why);
    int64_t now = clock_wall();
    add_gap(self, (pq_gap){.reason = (uint8_t)reason, .count = 1, .from = now, .to = now},
            (uint64_t)self->info.created);
    self->wanted = false;
}

void ldm_offers_doubt(ldm_offers *self, const ldm_place *since, int64_t to)
{
    int64_t now = clock_wall(), from = MIN(since->created * SECOND, now);
    pq_gap gap = {.reason = PQ_GAP_UNRESUMED, .from = from, .to = to < from ? now : MIN(to, now)};
    add_gap(self, gap, since->check);
}

/* False if the first product of a connection is the last of the one before, as it should be. */
static bool is_new(ldm_offers *self)
{
    const ldm_place *place = &self->place;
    if (place->known)
        return true;
    if (ldm_place_is_last(place, &self->info))
        return false;
    if (place->count)
        ldm_offers_doubt(self, place, self->info.created);
    if (self->setup->witness)
        *self->setup->witness = (ldm_witness){.was_oldest = true};
    return true;
}

static bool is_selected(ldm_offers *self)
{
    const ldm_receiver_setup *setup = self->setup;
    if (self->info.feed_mask && selector_matches(setup->selection, &self->info) &&
        (!setup->accepted || grant_admits(setup->accepted, &self->info)))
        return true;
    if (!self->warned)
        log_warn("dropping %s \"%s\" from %s, and any more that were not asked for or accepted",
                 feed_show(&self->info).text, self->id, setup->sender);
    self->warned = true;
    return false;
}

static void mark_origin(char origin[LDM_ORIGIN_MAX + 1], const char *sender)
{
    const char *via = strstr(origin, VIA);
    size_t length = via ? (size_t)(via - origin) : strlen(origin);
    text_copy(origin + length, LDM_ORIGIN_MAX + 1 - length, VIA);
    length = strlen(origin);
    text_copy(origin + length, LDM_ORIGIN_MAX + 1 - length, sender);
}

/* False if it has been dealt with already. */
static bool start(ldm_offers *self, const pq_info *info)
{
    if (self->open && self->wanted)
        lose(self, PQ_GAP_UNFIT, "it began another product first");
    if (self->open)
        ldm_offer_close(self);
    self->info = *info;
    text_copy(self->id, sizeof self->id, info->id);
    text_copy(self->origin, sizeof self->origin, info->origin);
    self->info.id = self->id;
    self->info.origin = self->origin;
    self->open = true;
    self->filled = 0;
    return is_new(self);
}

void ldm_offer_open(ldm_offers *self, const pq_info *info)
{
    const ldm_receiver_setup *setup = self->setup;
    self->wanted = start(self, info) && is_selected(self);
    if (!setup->notices)
        mark_origin(self->origin, setup->sender);
    if (self->wanted && !*self->id)
        lose(self, PQ_GAP_UNFIT, "it has no id");
    else if (self->wanted && setup->size_max && info->size > setup->size_max)
        lose(self, PQ_GAP_TOO_BIG, "it is too big");
}

void ldm_offer_close(ldm_offers *self)
{
    self->open = false;
    ldm_place_advance(&self->place, &self->info);
    ldm_witness *witness = self->setup->witness;
    if (witness && !witness->place.count)
        witness->place = self->place;
}

pq_status ldm_offer_fill(ldm_offers *self, const void *bytes, size_t size, pq_error *error)
{
    if (size > self->info.size - self->filled)
        return error_set(error, PQ_INVALID, "it sent more of a product than it announced");
    pq_status status = PQ_OK;
    if (self->wanted && size == self->info.size)
        ldm_intake_add(self->intake, &self->info, bytes);
    else if (self->wanted && size)
        status = ldm_intake_add_piece(self->intake, &self->info, self->filled, bytes, size, error);
    if (status == PQ_TOO_BIG)
        lose(self, PQ_GAP_TOO_BIG, error->message);
    else if (status != PQ_OK)
        return status;
    self->filled += size;
    if (self->filled == self->info.size)
        ldm_offer_close(self);
    return PQ_OK;
}

void ldm_offer_unreadable(ldm_offers *self, const pq_info *info)
{
    if (start(self, info))
        lose(self, PQ_GAP_UNFIT, "its description breaks the limits of LDM's protocol");
    ldm_offer_close(self);
}
