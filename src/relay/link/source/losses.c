/* What a source's receiver will never get: its own gaps, what the receiver may not have, and what a
 * narrower selection leaves out. */
#include "relay/link/source/internal.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"

#include <stdlib.h>

#define REFUSALS_TOLD_EVERY MINUTE

static void log_gap(queue_source *self, const pq_gap *gap)
{
    if (!self->setup.who)
        return;
    log_warn("gap for %s: %s", self->setup.receiver, gap_show(gap).text);
    pq_gap_log(self->setup.queue, gap, self->setup.who, NULL);
}

/* Only this selection met it, so the gap names its feeds. */
usw_found source_hold_own_gap(queue_source *self, const char *where)
{
    pq_gap *gap = &self->source.gap;
    const char *feeds = self->setup.feeds;
    text_copy(gap->where, sizeof gap->where, where);
    if (!*gap->feeds && feeds && strlen(feeds) < sizeof gap->feeds) {
        text_copy(gap->feeds, sizeof gap->feeds, feeds);
        store64(gap->id, checksum_seeded(feeds, strlen(feeds), load64(gap->id)));
    }
    note_lost(self, pq_reader_position(self->reader).seq);
    log_gap(self, gap);
    return USW_FOUND_GAP;
}

void source_tell_refusals(queue_source *self)
{
    pq_gap *gap = &self->refused;
    if (!gap->count)
        return;
    log_gap(self, gap);
    if (self->setup.allowed)
        log_warn("some lines that hold for %s do not admit it; mend their host or key=",
                 self->setup.receiver);
    else
        log_warn(
            "%s does not accept all that this line selects; narrow the line, or widen its ACCEPT",
            self->setup.receiver);
    *gap = (pq_gap){0};
    self->refusals_due = clock_steady() + REFUSALS_TOLD_EVERY;
}

usw_found source_pass_refused(queue_source *self)
{
    pq_gap *gap = &self->refused;
    if (!gap->count) { /* one entry in the gap log, however it grows */
        *gap = (pq_gap){.reason = PQ_GAP_REFUSED, .from = self->product.inserted};
        text_copy(gap->where, sizeof gap->where, self->setup.receiver);
        gap_identify(gap, pq_id(self->setup.queue), self->product.seq);
    }
    gap->count += product_is_counted(&self->product.info);
    gap->to = self->product.inserted;
    note_lost(self, self->product.seq);
    return USW_FOUND_NOT_YET;
}

pq_status source_store_selection(const queue_source *self, const selector *selection,
                                 pq_error *error)
{
    return (self->setup.unproven ? pq_cursor_select_unproven : pq_cursor_select)(self->setup.cursor,
                                                                                 selection, error);
}

static bool is_untold(const queue_source *self, const pq_gap_entry *entry)
{
    return entry->gap.reason == PQ_GAP_RELEASED && !*entry->gap.where &&
           entry->gap.to >= self->told_before &&
           !strncmp(entry->who, self->setup.who, sizeof entry->who - 1);
}

/* The gap log also has what the hold lost while its receiver was away. */
static pq_status finish_change(queue_source *self, pq_error *error)
{
    pq_status status = narrowing_step(self->change, error);
    if (status != PQ_OK)
        return status;
    narrowing_close(self->change);
    self->change = NULL;
    status = source_store_selection(self, self->setup.held, error);
    if (status != PQ_OK)
        return status;
    self->untold = must_alloc(PQ_GAP_LOG, sizeof *self->untold);
    return pq_gap_list(self->setup.queue, self->untold, &self->untold_count, error);
}

usw_found source_find_untold(queue_source *self, pq_error *error)
{
    if (pq_reader_finds_replacement(self->reader))
        return USW_FOUND_NOTHING;
    pq_status status = self->change ? finish_change(self, error) : PQ_OK;
    if (status != PQ_OK)
        return status == PQ_AGAIN ? USW_FOUND_NOT_YET : USW_FOUND_FAULT;
    while (self->untold_count) {
        const pq_gap_entry *entry = &self->untold[--self->untold_count];
        if (!is_untold(self, entry))
            continue;
        self->source.gap = entry->gap;
        text_copy(self->source.gap.where, sizeof self->source.gap.where, self->setup.relay);
        return USW_FOUND_GAP;
    }
    free(self->untold);
    self->untold = NULL;
    return USW_FOUND_NOTHING;
}
