/* From entries to what a reader is given: selected, verified products, and the gaps that touch it.
 */
#include "pq/read/internal.h"

#include "base/clock.h"
#include "base/text.h"
#include "pq/cursor/loss.h"
#include "pq/file/record.h"
#include "pq/index/order.h"
#include "pq/lock/lock.h"
#include "product/feed.h"
#include "product/segment.h"

#include <inttypes.h>

#define YIELD_AFTER MILLISECOND
#define REST_MAX (40 * MILLISECOND) /* a match that seems slower was interrupted */

pq_status pq_reader_open(pq *queue, const char *feeds, const char *pattern, int64_t since,
                         pq_reader **opened, pq_error *error)
{
    selector *selection = NULL;
    pq_reader *reader;
    pq_status status = selector_add(&selection, feeds, pattern, NULL, 0, error);
    if (status != PQ_OK || (status = pq_reader_new(queue, selection, 0, &reader, error)) != PQ_OK) {
        selector_free(selection);
        return status;
    }
    reader->own_selection = selection;
    if ((status = pq_reader_seek_time(reader, since, error)) == PQ_OK)
        *opened = reader;
    else
        pq_reader_close(reader);
    return status;
}

void pq_reader_accept_segments(pq_reader *reader)
{
    reader->flags |= PQ_READ_SEGMENTS;
}

/* Readers with slow patterns take turns, with rests between, so that however many there are they
 * leave the others half of the time. */
static pq_status judge(pq_reader *reader, const pq_info *info)
{
    if (!selector_is_untrusted(reader->selection) || !(reader->flags & PQ_READ_YIELDING))
        return selector_judge(reader->selection, info);
    int64_t started = clock_steady(), *last_turn = &reader->queue->slow_readers_resume;
    pq_status verdict = selector_judge(reader->selection, info);
    int64_t spent = clock_steady() - started;
    reader->matching += spent;
    if (spent > YIELD_AFTER)
        reader->resumes = *last_turn = MAX(*last_turn, started) + MIN(2 * spent, REST_MAX);
    return verdict;
}

bool pq_reader_awaits_turn(const pq_reader *reader)
{
    return clock_steady() < reader->resumes;
}

static bool must_yield(pq_reader *reader)
{
    if (reader->matching <= YIELD_AFTER)
        return false;
    if (clock_steady() >= reader->resumes)
        reader->matching = 0;
    return true;
}

/* The product is read again next, so that no position passes it. */
static pq_status refuse_pattern(pq_reader *reader, const pq_product *product, pq_error *error)
{
    error_fill(error, PQ_INVALID,
               "the pattern passed the match limit on the id \"%.100s\"; simplify its repeats "
               "and alternatives",
               product->info.id);
    pq_position before = reader->before;
    pq_status status = pq_reader_seek(reader, &before, error);
    return status == PQ_OK ? PQ_INVALID : status;
}

/* Adds a lost product to the gap, if the reader would have taken it or nobody can tell. */
static void add_if_selected(pq_reader *reader, const slot *entry, pq_gap_reason reason, pq_gap *gap)
{
    pq_info info;
    bool described = record_read_info(reader->queue, entry, &info);
    if (described && judge(reader, &info) == PQ_AGAIN)
        return;
    feed_text feed = described ? feed_show(&info) : (feed_text){""};
    if (!gap->count && strlen(feed.text) < sizeof gap->feeds)
        text_copy(gap->feeds, sizeof gap->feeds, feed.text);
    else if (strcmp(gap->feeds, feed.text) != 0)
        memset(gap->feeds, 0, sizeof gap->feeds);
    loss_add(gap, entry, reason);
}

/* A run of tombstones is one gap, unless it is time to yield. PQ_AGAIN: it does not touch this
 * reader. */
static pq_status meet_loss(pq_reader *reader, const slot *first, pq_gap_reason reason, pq_gap *gap)
{
    uint64_t seq = first->seq;
    *gap = (pq_gap){0};
    add_if_selected(reader, first, reason, gap);
    for (const slot *next; reader->matching <= YIELD_AFTER &&
                           (next = reader_peek_further(reader)) && !slot_is_signed(next) &&
                           next->reason == reason && slot_is_sound(reader->queue, next);) {
        reader_pass(reader);
        add_if_selected(reader, next, reason, gap);
    }
    gap_identify(gap, reader->queue->identity.id, seq);
    return gap->count ? PQ_GAP : PQ_AGAIN;
}

/* A reader that did not ask for segments would take each for the whole file. */
static pq_status screen_reserved(const pq_reader *reader, const pq_info *info)
{
    if (reader->flags & (pq_segment_of(info, NULL) ? PQ_READ_SEGMENTS : PQ_READ_RESERVED))
        return PQ_OK;
    return product_is_counted(info) ? PQ_TOO_BIG : PQ_AGAIN;
}

/* PQ_AGAIN: it is not selected. PQ_INVALID: that cannot be told. PQ_TOO_BIG: it ends a file that
 * this reader cannot take. */
static pq_status meet_product(pq_reader *reader, const slot *entry, pq_product *product)
{
    const pq *queue = reader->queue;
    if (!record_read_info(queue, entry, &product->info))
        return PQ_DAMAGED;
    pq_status verdict = judge(reader, &product->info);
    if (verdict == PQ_OK && product_is_reserved(&product->info))
        verdict = screen_reserved(reader, &product->info);
    if (verdict != PQ_OK)
        return verdict;
    product->content = record_content(queue, entry);
    product->seq = entry->seq;
    product->inserted = entry->inserted;
    product->description = record_description(queue, entry);
    product->description_size = entry->description_size;
    return reader->flags & PQ_READ_UNVERIFIED ||
                   record_content_is_intact(product->content, &product->info)
               ? PQ_OK
               : PQ_DAMAGED;
}

static pq_status meet(pq_reader *reader, const slot *entry, pq_product *product, pq_gap *gap)
{
    pq_status status = PQ_DAMAGED;
    if (!slot_is_signed(entry))
        return meet_loss(reader, entry, entry->reason, gap);
    if (entry->state == SLOT_PRODUCT)
        status = meet_product(reader, entry, product);
    else if (record_read_gap(reader->queue, entry, gap))
        status = selector_touches(reader->selection, gap) ? PQ_GAP : PQ_AGAIN;
    if (status == PQ_TOO_BIG)
        return meet_loss(reader, entry, PQ_GAP_TOO_BIG, gap);
    if (status != PQ_DAMAGED)
        return status;
    loss_bury_damaged(reader->queue, entry);
    return meet_loss(reader, entry, PQ_GAP_DAMAGED, gap);
}

static void prefetch_for_skim(const pq_reader *reader)
{
    enum { AHEAD = 16 };
    const pq *queue = reader->queue;
    const slot *coming = &reader->ahead[MIN(reader->next + AHEAD, reader->count - 1)];
    if (coming->offset < queue->limits.size)
        for (size_t at = 0; at < 3 * CACHE_LINE; at += CACHE_LINE)
            __builtin_prefetch(queue->data + coming->offset + at);
}

/* Drops from the read-ahead what a glance at the id rules out. The last entry always stays, so the
 * position still moves past them. */
static void skim(pq_reader *reader)
{
    const char *needed = selector_needs(reader->selection);
    size_t length = strlen(needed);
    for (; length && reader->next + 1 < reader->count; reader->next++) {
        const slot *entry = reader_peek(reader);
        prefetch_for_skim(reader);
        if (reader->flags & PQ_READ_NO_WAIT &&
            (!slot_is_sound(reader->queue, entry) || reader_must_await_disk(reader, entry)))
            return;
        if (!record_id_lacks(reader->queue, entry, needed, length))
            return;
    }
}

pq_status pq_read(pq_reader *reader, pq_product *product, pq_gap *gap, pq_error *error)
{
    pq_gap unwanted;
    int64_t deadline = 0;
    for (unsigned passed = 1;; passed++) {
        if (must_yield(reader))
            return PQ_AGAIN;
        const slot *entry, *next;
        pq_status status = reader_next_entry(reader, &entry, gap ? gap : &unwanted, error);
        if (status != PQ_OK)
            return status;
        if ((next = reader_peek(reader)) && next->offset < reader->queue->limits.size)
            __builtin_prefetch(record_description(reader->queue, next));
        if ((status = meet(reader, entry, product, gap ? gap : &unwanted)) != PQ_AGAIN)
            return status == PQ_INVALID ? refuse_pattern(reader, product, error) : status;
        skim(reader);
        if (reader->flags & PQ_READ_YIELDING && passed % 8 == 0) {
            int64_t now = clock_steady();
            if (!deadline)
                deadline = now + YIELD_AFTER;
            if (now > deadline)
                return PQ_AGAIN;
        }
    }
}

pq_status pq_reader_verify(pq_reader *reader, const pq_product *product, pq_error *error)
{
    pq *queue = reader->queue;
    if (record_content_is_intact(product->content, &product->info))
        return PQ_OK;
    pq_status status = queue_lock(queue, error);
    if (status != PQ_OK)
        return status;
    slot copy = {.seq = product->seq, .tally = order_through_seq(queue, product->seq)};
    queue_unlock(queue);
    loss_bury_damaged(queue, &copy);
    return error_set(error, PQ_DAMAGED,
                     "product %" PRIu64 " \"%.800s\" is damaged, and was dropped", product->seq,
                     product->info.id);
}
