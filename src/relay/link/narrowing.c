#include "relay/link/narrowing.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "product/gap.h"
#include "product/segment.h"
#include "relay/common/log.h"

#include <stdlib.h>

#define STEP_TIME (2 * MILLISECOND)

struct narrowing {
    pq *queue;
    const char *who;
    const selector *selection;
    selector *old;
    pq_reader *reader; /* of everything; NULL if nothing has changed */
    uint64_t released, last_seq, dropped_seq;
    pq_gap gap;
};

/* One that cannot be read back may have selected anything. A subscriber's has only its ALLOW lines
 * until it first says what it wants, and the rest of those was never its own. */
static selector *old_selection(const pq_cursor *cursor, const selector *selection)
{
    char *stored = pq_cursor_selection(cursor, selection);
    selector *old = NULL;
    if (stored && selector_parse(stored, &old, NULL) == PQ_OK && !*selector_text_after_first(old)) {
        char *text = must_format("%s%s", stored, selector_text_after_first(selection));
        selector_free(old);
        selector_parse(text, &old, NULL);
        free(text);
    }
    free(stored);
    return old;
}

pq_status narrowing_open(pq *queue, pq_cursor *cursor, const selector *selection,
                         const pq_position *sent, const char *who, narrowing **made,
                         pq_error *error)
{
    narrowing *self = *made = must_alloc(1, sizeof *self);
    *self = (narrowing){queue, who, selection, .released = pq_cursor_past_of(cursor).released};
    if (!pq_cursor_selected_otherwise(cursor, selection))
        return PQ_OK;
    self->old = old_selection(cursor, selection);
    if (!strcmp(selector_text(self->old), selector_text(selection)))
        return PQ_OK;
    pq_position start = pq_cursor_position(cursor);
    pq_stats stats;
    pq_status status = pq_stat(queue, &stats, error);
    if (status != PQ_OK)
        return status;
    self->last_seq = stats.newest_seq;
    status = pq_reader_new(
        queue, NULL, PQ_READ_UNVERIFIED | PQ_READ_YIELDING | PQ_READ_SEGMENTS | PQ_READ_RESERVED,
        &self->reader, error);
    if (status != PQ_OK)
        return status;
    return pq_reader_seek(self->reader, sent && sent->seq > start.seq ? sent : &start, error);
}

static void count_dropped(narrowing *self, const pq_product *product)
{
    pq_gap *gap = &self->gap;
    feed_text feed = feed_show(&product->info);
    if (!gap->count && strlen(feed.text) < sizeof gap->feeds)
        text_copy(gap->feeds, sizeof gap->feeds, feed.text);
    else if (strcmp(gap->feeds, feed.text) != 0)
        memset(gap->feeds, 0, sizeof gap->feeds);
    if (!gap->count++)
        gap->from = product->inserted;
    gap->to = product->inserted;
    self->dropped_seq = product->seq;
}

static pq_status log_dropped(narrowing *self, pq_error *error)
{
    pq_gap *gap = &self->gap;
    if (!gap->count)
        return PQ_OK;
    gap->reason = PQ_GAP_RELEASED;
    gap_identify(gap, pq_id(self->queue), self->dropped_seq);
    log_warn("gap for %s: %s, since its selection has changed and now leaves them out", self->who,
             gap_show(gap).text);
    return pq_gap_log(self->queue, gap, self->who, error);
}

pq_status narrowing_step(narrowing *self, pq_error *error)
{
    if (!self->reader)
        return PQ_OK;
    for (int64_t end = clock_steady() + STEP_TIME; clock_steady() < end;) {
        pq_product product;
        pq_status status = pq_read(self->reader, &product, NULL, error);
        if (status != PQ_OK && status != PQ_GAP && status != PQ_AGAIN && status != PQ_END)
            return status;
        if (status == PQ_END || pq_reader_position(self->reader).seq > self->last_seq)
            return log_dropped(self, error);
        if (status == PQ_OK && product.seq > self->released && product_is_counted(&product.info) &&
            selector_matches(self->old, &product.info) &&
            !selector_matches(self->selection, &product.info))
            count_dropped(self, &product);
    }
    pq_reader_rest(self->reader);
    return PQ_AGAIN;
}

void narrowing_close(narrowing *self)
{
    if (!self)
        return;
    pq_reader_close(self->reader);
    selector_free(self->old);
    free(self);
}

pq_status narrowing_settle_line(pq *queue, const config_line *line, pq_error *error)
{
    selector *selection = NULL;
    pq_cursor *cursor = NULL;
    narrowing *self = NULL;
    pq_status status = selector_add(&selection, line->feeds, line->pattern, NULL, 0, error);
    if (status == PQ_OK)
        status = pq_cursor_open(queue, config_cursor_kind(line), line->cursor, &cursor, error);
    if (status == PQ_OK) {
        pq_position done =
            line->kind == CONFIG_SEND ? pq_cursor_position(cursor) : pq_cursor_live(cursor, NULL);
        status = narrowing_open(queue, cursor, selection, &done, line->label, &self, error);
        if (status == PQ_OK)
            while ((status = narrowing_step(self, error)) == PQ_AGAIN)
                ;
    }
    /* Rules may drop or change what they select, and an LDM may drop it. */
    bool proves = line->kind != CONFIG_RULES && line->protocol != PROTOCOL_LDM;
    if (status == PQ_OK)
        status = (proves ? pq_cursor_select : pq_cursor_select_unproven)(cursor, selection, error);
    narrowing_close(self);
    pq_cursor_close(cursor);
    selector_free(selection);
    return status;
}
