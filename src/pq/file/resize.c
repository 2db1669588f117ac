/* Resizing, by copy and rename. Entries keep their numbers, so every position stays good. */
#include "base/error.h"
#include "base/units.h"
#include "pq/cursor/hold.h"
#include "pq/file/attach.h"
#include "pq/file/map.h"
#include "pq/file/new_file.h"
#include "pq/file/record.h"
#include "pq/index/feed_tags.h"
#include "pq/index/free_space.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/inspect.h"
#include "pq/repair/rebuild.h"
#include "pq/upkeep.h"

#include <stdlib.h>

static uint64_t scaled(uint64_t value, uint64_t to, uint64_t from)
{
    return MAX((uint64_t)((long double)value * to / from), 1);
}

/* A limit that was the default becomes the new default; one that was chosen keeps its proportion.
 */
static pq_limits inherit(const pq_limits *old, pq_limits wanted)
{
    pq_limits usual = {.size = old->size};
    pq_limits_resolve(&usual, NULL);
    if (!wanted.size)
        wanted.size = old->size;
    if (!wanted.slots && old->slots != usual.slots)
        wanted.slots = scaled(old->slots, wanted.size, old->size);
    if (!wanted.max_product && old->max_product != usual.max_product)
        wanted.max_product = scaled(old->max_product, wanted.size, old->size);
    if (!wanted.history && old->history != 4 * old->slots)
        wanted.history = old->history;
    return wanted;
}

static slot compacted(const slot *entry)
{
    slot copy = *entry;
    if (copy.state == SLOT_BURIED)
        copy.state = SLOT_TRIMMED;
    return copy;
}

/* The newest tally that is left behind. */
static uint64_t cut_for(pq *old, const pq_limits *limits)
{
    uint64_t tally = old->index->newest, room = limits->size / PQ_RECORD_ALIGN * PQ_RECORD_ALIGN;
    for (; tally > old->marks->evicted.tally && old->index->newest - tally < limits->slots;
         tally--) {
        slot entry = compacted(order_at(old, tally));
        if (slot_extent(&entry).length > room)
            break;
        room -= slot_extent(&entry).length;
    }
    return tally;
}

static void copy_tables(pq *old, pq *new, uint64_t cut)
{
    pq_position edge = order_position(old, cut);
    file_marks *marks = new->marks;
    marks->evicted.seq = marks->floor_seq = edge.seq;
    marks->evicted.tally = marks->floor = cut;
    marks->evicted.time = edge.time;
    marks->evicted.proof = edge.proof;
    marks->watermark = old->index->newest;
    marks->last_seq = marks->ceiling = old->marks->last_seq;
    *new->counters = *old->counters;
    memcpy(new->gaps, old->gaps, PQ_GAP_LOG * sizeof *new->gaps);
    memcpy(new->cursors, old->cursors, PQ_CURSORS * sizeof *new->cursors);
    new->shared->cursors_used = old->shared->cursors_used;
    for (size_t i = 0; i < PQ_CURSORS; i++)
        new->cursors[i].partial_slot = 0;
    for (uint64_t age = history_count(old); age-- > 0;)
        history_add(new, history_at(old, age));
}

static pq_status copy_entries(pq *old, pq *new, uint64_t cut, pq_error *error)
{
    uint64_t offset = 0;
    for (uint64_t tally = old->marks->evicted.tally + 1; tally <= old->index->newest; tally++) {
        const slot *from = order_at(old, tally);
        if (tally <= cut) {
            if (slot_is_signed(from))
                history_add(new, from->signature);
            new->counters->evicted += slot_is_counted(from) && from->state == SLOT_PRODUCT;
            continue;
        }
        slot to = compacted(from);
        to.offset = offset;
        offset += slot_extent(&to).length;
        if (to.description_size)
            memcpy(new->data + to.offset, old->data + from->offset,
                   PQ_RECORD_BINDING + (size_t)to.description_size);
        pq_status status =
            to.state != SLOT_PRODUCT
                ? PQ_OK
                : record_fill(new, &to, 0, record_content(old, from), to.size, error);
        if (status != PQ_OK)
            return status;
        slot_write(new, slot_at(new, tally - cut), to);
        if (to.state == SLOT_PRODUCT)
            feed_tag_write(new, slot_at(new, tally - cut));
    }
    return PQ_OK;
}

/* With the attach lock kept and nobody else attached, the old queue needs no lock. */
static pq_status copy_over(pq *old, pq_limits limits, uint64_t *dropped, pq_error *error)
{
    struct stat file;
    pq_status status = pq_limits_resolve(&limits, error);
    if (status != PQ_OK || (status = rebuild(old, REBUILD_RUNNING, error)) != PQ_OK)
        return status;
    old->counters->recoveries--;
    uint64_t cut = cut_for(old, &limits), allowed = holds_allow(old, 0);
    if (cut > allowed) {
        pq_lag held = order_after(old, allowed);
        return error_set(error, PQ_BUSY,
                         "what is held, %s (%s), would not fit: choose a larger size and "
                         "enough slots, or first use \"pqrelay release\"",
                         show_amount(held.products, "product").text, show_size(held.bytes).text);
    }
    *dropped =
        order_after(old, old->marks->evicted.tally).products - order_after(old, cut).products;
    if (fstat(old->fd, &file) != 0)
        return error_system(error, "cannot examine the queue %s", old->path);
    pq *new;
    if ((status = new_file_make(old->path, &limits, &old->identity, &new, error)) != PQ_OK)
        return status;
    copy_tables(old, new, cut);
    if ((status = copy_entries(old, new, cut, error)) == PQ_OK &&
        (status = rebuild(new, REBUILD_RUNNING, error)) == PQ_OK) {
        new->counters->recoveries--;
        holds_log_overruns(new);
        status = new_file_publish(new, &file, error);
    }
    handle_free(new);
    return status;
}

pq_status pq_resize(const char *path, const pq_limits *limits, uint64_t *dropped, pq_error *error)
{
    char *real = realpath(path, NULL);
    pq *old;
    pq_status status = handle_new(real ? real : path, NULL, &old, error);
    free(real);
    if (status != PQ_OK)
        return status;
    if ((status = attach_enter(old, true, error)) == PQ_OK &&
        (status = attach_register(old, error)) == PQ_OK &&
        (status = copy_over(old, inherit(&old->limits, *limits), dropped, error)) != PQ_OK)
        attach_seal(old, NULL);
    handle_free(old);
    return status;
}
