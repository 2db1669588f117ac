#include "relay/link/queue_sink.h"

#include "base/text.h"
#include "base/units.h"
#include "pq/arrival.h"
#include "pq/inspect.h"
#include "product/feed.h"
#include "product/gap.h"
#include "relay/common/log.h"
#include "usw/session/receiver.h"

#include <stdlib.h>

/* Syncs are grouped. A sender that holds products for us gets them as fast as the disk goes. */
#define SYNC_EVERY (500 * MILLISECOND)
#define HELD_SYNC_EVERY (2 * MILLISECOND)

static pq_status check_accepted(const queue_sink *self, const pq_info *info, pq_error *error)
{
    if (!self->accepted || grant_admits(self->accepted, info))
        return PQ_OK;
    return error_set(error, PQ_INVALID, "no ACCEPT line admits %s \"%.200s\"", feed_show(info).text,
                     info->id);
}

static pq_status check_all(const queue_sink *self, const usw_product *products, size_t count,
                           pq_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (check_accepted(self, &products[i].info, error) != PQ_OK)
            return PQ_INVALID;
    restorer_note_runs(self->queue, products, count);
    return self->restoring ? restorer_check(self->restoring, products, count, error) : PQ_OK;
}

static pq_status take_fitting(queue_sink *self, usw_product *products, size_t count, size_t *done,
                              pq_error *error)
{
    pq_arrival arrivals[USW_BATCH];
    void *renewed[USW_BATCH];
    for (size_t i = 0; i < count; i++) {
        renewed[i] = self->restoring ? restorer_renew(self->restoring, &products[i]) : NULL;
        arrivals[i] = (pq_arrival){.description = renewed[i] ? renewed[i] : products[i].description,
                                   .description_size = products[i].description_size,
                                   .content = products[i].content};
    }
    pq_status status = pq_arrive(self->queue, arrivals, count, done, error);
    for (size_t i = 0; self->restoring && i < count; i++)
        free(renewed[i]);
    for (size_t i = 0; i < *done; i++) {
        if (arrivals[i].status == PQ_TOO_BIG)
            return error_set(error, PQ_TOO_BIG, "a product within max-product= did not fit");
        products[i].duplicate = arrivals[i].status == PQ_DUPLICATE;
    }
    return status;
}

static void abort_draft(usw_sink *sink)
{
    queue_sink *self = (queue_sink *)sink;
    pq_abort(self->draft);
    cut_arrival_close(self->cutting, false);
    self->draft = NULL;
    self->cutting = NULL;
    self->cut_ended = false;
}

static pq_status take_gap(usw_sink *sink, const pq_gap *gap, pq_error *error)
{
    queue_sink *self = (queue_sink *)sink;
    pq_status status = pq_arrive_gap(self->queue, gap, self->who, error);
    if (status != PQ_OK)
        return status;
    const char *advice = gap->hops                       ? NULL
                         : gap->reason == PQ_GAP_EVICTED ? self->advice
                         : gap->reason == PQ_GAP_TOO_BIG ? "enlarge this queue, or its max-product="
                                                         : NULL;
    log_warn("gap: %s%s%s", gap_show(gap).text, advice ? "; " : "", advice ? advice : "");
    return PQ_OK;
}

/* What can be neither taken nor cut is waited for if it is held, and is otherwise a gap. */
static pq_status refuse_too_big(queue_sink *self, const pq_info *info, pq_error *error)
{
    char id[200];
    error_prefix(error, "enlarge the receiver's queue or its max-product= for \"%s\" (%s)",
                 text_escape(id, sizeof id, info->id), show_size(info->size).text);
    if (!self->cursor || self->held)
        return error->status = self->cursor ? PQ_BUSY : PQ_INVALID;
    int64_t now = clock_wall();
    pq_gap gap = {.reason = PQ_GAP_TOO_BIG, .count = 1, .from = now, .to = now};
    gap_identify(&gap, info->signature, 0);
    pq_status status = take_gap(&self->sink, &gap, error);
    return status == PQ_OK ? PQ_DUPLICATE : status;
}

static bool fits(const queue_sink *self, const usw_product *product)
{
    return product->info.size <= pq_limits_of(self->queue).max_product;
}

static pq_status begin_cut(queue_sink *self, const usw_product *product, uint64_t offset,
                           pq_error *error)
{
    pq_info info = product->info;
    void *renewed = self->restoring ? restorer_renew(self->restoring, product) : NULL;
    if (renewed)
        description_decode(renewed, product->description_size, &info);
    pq_status status =
        cut_arrival_open(self->queue, self->cursor, &info, offset, renewed, &self->cutting, error);
    free(renewed);
    memcpy(self->in_hand.signature, product->info.signature, PQ_SIGNATURE_SIZE);
    return status == PQ_TOO_BIG ? refuse_too_big(self, &product->info, error) : status;
}

static pq_status commit_cut(queue_sink *self, pq_error *error)
{
    pq_status status = cut_arrival_commit(self->cutting, error);
    self->cut_ended = status == PQ_OK || status == PQ_DUPLICATE;
    if (self->cut_ended && self->unsynced_count < COUNT_OF(self->unsynced))
        self->unsynced[self->unsynced_count++] = self->in_hand;
    if (!self->cut_ended && status != PQ_BUSY)
        abort_draft(&self->sink);
    return status;
}

static void drop_ended_cut(queue_sink *self)
{
    if (self->cut_ended)
        abort_draft(&self->sink);
}

/* After PQ_BUSY it goes on where it was. */
static pq_status take_cut(queue_sink *self, usw_product *product, pq_error *error)
{
    drop_ended_cut(self);
    pq_status status = self->cutting ? PQ_OK : begin_cut(self, product, 0, error);
    if (status == PQ_OK && !cut_arrival_is_full(self->cutting))
        status = cut_arrival_write(self->cutting, product->content, product->info.size, error);
    if (status == PQ_OK)
        status = commit_cut(self, error);
    product->duplicate = status == PQ_DUPLICATE;
    return product->duplicate ? PQ_OK : status;
}

static pq_status take(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                      pq_error *error)
{
    queue_sink *self = (queue_sink *)sink;
    pq_status status = check_all(self, products, count, error);
    while (status == PQ_OK && *done < count) {
        size_t fitting = 0, taken = 0;
        while (*done + fitting < count && fits(self, &products[*done + fitting]))
            fitting++;
        if (fitting)
            status = take_fitting(self, products + *done, fitting, &taken, error);
        else
            taken = (status = take_cut(self, products + *done, error)) == PQ_OK;
        *done += taken;
    }
    return status;
}

static pq_status resume(queue_sink *self, const pq_info *info, uint64_t offset, pq_error *error)
{
    if (self->cursor && pq_draft_resume(self->cursor, &self->draft, error) == PQ_OK &&
        pq_draft_filled(self->draft) == offset &&
        !memcmp(pq_draft_info(self->draft)->signature, info->signature, PQ_SIGNATURE_SIZE))
        return PQ_OK;
    abort_draft(&self->sink);
    return error_set(error, PQ_NOT_FOUND, "the part of a product that was to be resumed is gone");
}

static pq_status begin(usw_sink *sink, const usw_product *product, uint64_t offset, pq_error *error)
{
    queue_sink *self = (queue_sink *)sink;
    pq_status status = check_all(self, product, 1, error);
    if (status != PQ_OK)
        return status;
    if (!fits(self, product))
        return begin_cut(self, product, offset, error);
    if (offset)
        return resume(self, &product->info, offset, error);
    pq_draft *draft;
    void *renewed = self->restoring ? restorer_renew(self->restoring, product) : NULL;
    status = pq_arrive_start(self->queue, self->cursor, renewed ? renewed : product->description,
                             product->description_size, &draft, error);
    free(renewed);
    self->draft = status == PQ_OK ? draft : NULL;
    return status;
}

static pq_status write_piece(usw_sink *sink, const void *bytes, size_t size, pq_error *error)
{
    queue_sink *self = (queue_sink *)sink;
    pq_status status = self->cutting ? cut_arrival_write(self->cutting, bytes, size, error)
                                     : pq_write(self->draft, bytes, size, error);
    if (status != PQ_OK && status != PQ_BUSY)
        abort_draft(sink);
    return status;
}

static pq_status commit(usw_sink *sink, pq_error *error)
{
    queue_sink *self = (queue_sink *)sink;
    if (self->cutting)
        return commit_cut(self, error);
    pq_draft *draft = self->draft;
    self->draft = NULL;
    return pq_commit(draft, NULL, error);
}

static pq_status notice(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                        pq_error *error)
{
    uint8_t signatures[USW_BATCH][PQ_SIGNATURE_SIZE];
    bool known[USW_BATCH];
    for (size_t i = 0; i < count; i++)
        memcpy(signatures[i], products[i].info.signature, PQ_SIGNATURE_SIZE);
    pq_status status = pq_knows(((queue_sink *)sink)->queue, signatures, count, known, error);
    while (status == PQ_OK && *done < count && known[*done])
        ++*done;
    return status;
}

static bool is_arriving(usw_sink *sink, const uint8_t *signature, int64_t since)
{
    return pq_is_arriving(((queue_sink *)sink)->queue, signature, since);
}

static bool same_place(const pq_position *a, const pq_position *b)
{
    return !memcmp(a, b, sizeof *a);
}

static pq_status advance(usw_sink *sink, const pq_position *position, bool caught_up,
                         pq_error *error)
{
    (void)caught_up;
    queue_sink *self = (queue_sink *)sink;
    bool moved = !same_place(position, &self->position);
    self->position = *position;
    pq_status status =
        moved && self->cursor ? pq_cursor_move(self->cursor, position, error) : PQ_OK;
    for (cut_file *file = self->unsynced; file < self->unsynced + self->unsynced_count; file++)
        if (!position_is_set(&file->after))
            file->after = *position;
    drop_ended_cut(self);
    return status;
}

static void remember_synced(queue_sink *self, const pq_position *synced)
{
    size_t kept = 0;
    for (cut_file *file = self->unsynced; file < self->unsynced + self->unsynced_count; file++)
        if (!memcmp(file->after.queue_id, synced->queue_id, QUEUE_ID_SIZE) &&
            file->after.seq <= synced->seq)
            pq_remember(self->queue, file->signature);
        else
            self->unsynced[kept++] = *file;
    self->unsynced_count = kept;
}

static pq_status durable(usw_sink *sink, int64_t now, pq_position *position, int64_t *due,
                         pq_error *error)
{
    queue_sink *self = (queue_sink *)sink;
    if (pq_ticket_redeem(self->queue, &self->ticket)) {
        *position = self->ticket.durable;
        remember_synced(self, position);
    }
    if (!self->ticket.number && !same_place(&self->position, &self->ticket.durable)) {
        int64_t next = self->sync_started +
                       (self->held || self->unsynced_count ? HELD_SYNC_EVERY : SYNC_EVERY);
        if (now < next) {
            *due = MIN(*due, next);
            return PQ_OK;
        }
        self->sync_started = now;
    }
    return pq_ticket_renew(self->queue, &self->ticket, &self->position, error);
}

void queue_sink_open(queue_sink *self, usw_message *greeting)
{
    self->sink = (usw_sink){.take = take,
                            .begin = begin,
                            .write = write_piece,
                            .commit = commit,
                            .abort = abort_draft,
                            .notice = notice,
                            .is_arriving = is_arriving,
                            .gap = take_gap,
                            .advance = advance,
                            .durable = durable};
    greeting->capabilities |= USW_CAN_SEGMENTS;
    greeting->credit = USW_CREDIT_FIRST;
    if (self->cursor) {
        greeting->position = pq_cursor_position(self->cursor);
        greeting->offset =
            pq_draft_peek(self->cursor, greeting->partial.bytes, &greeting->partial_checksum);
        if (!greeting->offset)
            greeting->offset = cut_arrival_peek(self->cursor);
    }
}

void queue_sink_close(queue_sink *self)
{
    if (self->draft && self->cursor)
        pq_draft_park(self->draft);
    else
        pq_abort(self->draft);
    cut_arrival_close(self->cutting, true);
    self->draft = NULL;
    self->cutting = NULL;
}
