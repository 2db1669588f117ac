#include "relay/ldm_link/serve/feed.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "pq/arrival.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "pq/reader.h"
#include "product/gap.h"
#include "relay/common/log.h"

static pq_position position_after(const pq *queue, uint64_t seq)
{
    pq_position position = {.seq = seq};
    memcpy(position.queue_id, pq_id(queue), QUEUE_ID_SIZE);
    return position;
}

static bool is_selected(pq *queue, const selector *selection, uint64_t seq)
{
    pq_reader *reader = NULL;
    pq_product product;
    pq_position before = position_after(queue, seq - 1);
    bool selected = pq_reader_new(queue, NULL, PQ_READ_UNVERIFIED, &reader, NULL) == PQ_OK &&
                    pq_reader_seek(reader, &before, NULL) == PQ_OK &&
                    pq_read(reader, &product, NULL, NULL) == PQ_OK && product.seq == seq &&
                    selector_matches(selection, &product.info);
    pq_reader_close(reader);
    return selected;
}

/* The sequence number of its last product; 0 if that is not here. After a RECLASS an LDM leaves
 * the signature out. The first one then counts, unless it is of a feed that it has elsewhere. */
static uint64_t last_received(pq *queue, const guest *one, const ldm_class *class)
{
    if (class->resumes)
        return pq_seq_of(queue, class->signature);
    uint64_t seq = one->asked.resumes ? pq_seq_of(queue, one->asked.signature) : 0;
    return seq && is_selected(queue, one->terms.selection, seq) ? seq : 0;
}

static bool has_missed_some(pq *queue, const guest *one, const pq_position *start, pq_gap *gap)
{
    uint64_t next = one->report.row->next_seq;
    bool evicted = false;
    if (next)
        return (gap->count = start->seq + 1 - MIN(next, start->seq + 1)) != 0;
    if (one->asked.resumes && !pq_seq_of(queue, one->asked.signature))
        pq_knows(queue, &one->asked.signature, 1, &evicted, NULL);
    return evicted;
}

static void log_unresumed(pq *queue, guest *one, const pq_position *start)
{
    pq_gap gap = {.reason = PQ_GAP_UNRESUMED, .to = start->time};
    if (!has_missed_some(queue, one, start, &gap))
        return;
    text_copy(gap.where, sizeof gap.where, guest_name(one));
    if (strlen(one->feeds) < sizeof gap.feeds)
        text_copy(gap.feeds, sizeof gap.feeds, one->feeds);
    gap_identify(&gap, pq_id(queue), start->seq);
    log_warn("%sgap: %s; enlarge this queue, or its time-offset", one->prefix, gap_show(&gap).text);
    pq_gap_log(queue, &gap, one->title, NULL);
    one->report.row->gaps++;
    one->report.row->lost += gap.count;
}

/* An LDM takes products at least as old as it asks for. One that asks from now says nothing. */
static int64_t window_of(const ldm_class *class, int64_t now)
{
    return now - class->from < MINUTE ? LDM_USUAL_WINDOW : now - class->from;
}

pq_status feed_open(const worker *self, guest *one, const ldm_class *class, ldm_sender_setup *setup,
                    pq_error *error)
{
    one->relay = must_copy(self->config->name);
    queue_source_setup source = {.queue = self->queue,
                                 .guest = true,
                                 .selection = one->terms.selection,
                                 .feeds = one->feeds,
                                 .relay = one->relay,
                                 .receiver = guest_name(one),
                                 .who = one->one_off ? NULL : one->title};
    int64_t now = clock_wall();
    uint64_t last = last_received(self->queue, one, class);
    pq_position from = last ? position_after(self->queue, last) : (pq_position){0};
    pq_status status =
        queue_source_open(&source, &from, MAX(class->from, 0), &one->from_queue, error);
    if (status != PQ_OK)
        return status;
    setup->source = queue_source_interface(one->from_queue);
    setup->screen = (ldm_screen){.drops = {.who = source.who,
                                           .queue = self->queue,
                                           .receiver = source.receiver,
                                           .feeds = one->feeds},
                                 .ldm_feed = one->terms.ldm_feed,
                                 .from = class->from,
                                 .to = class->to,
                                 .window = window_of(class, now),
                                 .owed_since = one->one_off ? INT64_MAX
                                               : last       ? 0
                                                            : now};
    if (last || one->one_off)
        return PQ_OK;
    pq_reader *reader = NULL;
    if ((status = pq_reader_new(self->queue, NULL, 0, &reader, error)) == PQ_OK &&
        (status = pq_reader_seek_time(reader, MAX(class->from, 0), error)) == PQ_OK) {
        from = pq_reader_position(reader);
        log_unresumed(self->queue, one, &from);
    }
    pq_reader_close(reader);
    return status;
}
