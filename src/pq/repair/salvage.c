#include "pq/repair/salvage.h"

#include "pq/cursor/loss.h"
#include "pq/file/record.h"
#include "pq/index/history.h"
#include "pq/index/order.h"
#include "pq/lock/handles.h"
#include "pq/write/partial.h"

#define FOR_EACH_SLOT(queue, entry)                                                                \
    for (slot * (entry) = (queue)->slots; (entry) < (queue)->slots + (queue)->limits.slots;        \
         (entry)++)

typedef struct census {
    uint64_t oldest, newest; /* tallies; 0 if there is no entry */
    uint64_t oldest_seq, newest_seq;
} census;

static bool draft_stands(pq *queue, const slot *draft)
{
    uint64_t index = draft->seq - OWNER_CURSOR;
    if (index >= PQ_CURSORS)
        return handle_is_registered(queue, (handle_id)draft->seq);
    return queue->cursors[index].kind && partial_of(queue, &queue->cursors[index]) == draft;
}

static census take_census(pq *queue)
{
    census found = {0};
    FOR_EACH_SLOT (queue, entry) {
        if (entry->state != SLOT_FREE &&
            (!slot_is_sound(queue, entry) ||
             (entry->state == SLOT_DRAFT && !draft_stands(queue, entry))))
            slot_set_state(queue, entry, SLOT_FREE, 0);
        if (!slot_is_entry(entry))
            continue;
        if (!found.oldest || entry->tally < found.oldest) {
            found.oldest = entry->tally;
            found.oldest_seq = entry->seq;
        }
        found.newest = MAX(found.newest, entry->tally);
        found.newest_seq = MAX(found.newest_seq, entry->seq);
    }
    return found;
}

/* For a header that was overwritten. If the ceiling went with it, numbers may be issued twice, and
 * a downstream's position then fails its proof. */
static void derive_marks(pq *queue, const census *found)
{
    file_marks *marks = queue->marks;
    uint64_t ceiling = marks->ceiling < SEQ_LIMIT / 2 ? marks->ceiling : 0;
    marks->evicted.seq = marks->floor_seq = found->oldest ? found->oldest_seq - 1 : 0;
    marks->evicted.tally = marks->floor = found->oldest ? found->oldest - 1 : 0;
    marks->evicted.time = 0;
    marks->evicted.proof = 0;
    marks->watermark = found->newest;
    marks->last_seq = marks->ceiling = MAX(ceiling, found->newest_seq);
    queue->shared->safe_floor = queue->shared->safe_ceiling = queue->shared->wanted_floor = 0;
}

static void move_evicted(pq *queue, uint64_t tally, uint64_t seq, const slot *known)
{
    file_marks *marks = queue->marks;
    if (tally <= marks->evicted.tally)
        return;
    marks->evicted.seq = MAX(marks->evicted.seq, seq);
    marks->last_seq = MAX(marks->last_seq, seq);
    marks->evicted.proof = known ? slot_proof(known) : 0;
    if (known)
        marks->evicted.time = known->inserted;
    in_order();
    marks->evicted.tally = tally;
}

/* The ring has one place a slot, so this is the highest tally that it can name. */
static uint64_t last_place(const pq *queue)
{
    return queue->marks->evicted.tally + queue->limits.slots;
}

/* Pages from different times can show more tallies than there are slots. The newer one takes the
 * place, since it was issued only after the older had been evicted. */
static void place_entries(pq *queue, rebuild_cause cause)
{
    const file_marks *marks = queue->marks;
    memset(queue->order, 0, queue->limits.slots * sizeof *queue->order);
    FOR_EACH_SLOT (queue, entry) {
        if (entry->state == SLOT_ZOMBIE && cause != REBUILD_RUNNING)
            slot_set_state(queue, entry, SLOT_FREE, 0);
        if (!slot_is_entry(entry))
            continue;
        if (entry->seq <= marks->evicted.seq) /* an eviction that was cut short */
            move_evicted(queue, entry->tally, entry->seq, entry);
        uint32_t *place = &order_ring(queue, entry->tally)->slot;
        if (!*place || slot_at(queue, *place)->tally < entry->tally)
            *place = slot_number(queue, entry);
    }
}

static slot *placed(pq *queue, uint64_t tally)
{
    uint32_t number = order_ring(queue, tally)->slot;
    return number && slot_at(queue, number)->tally == tally ? slot_at(queue, number) : NULL;
}

static bool survived(pq *queue, uint64_t tally)
{
    const slot *entry = placed(queue, tally);
    return entry && record_is_intact(queue, entry);
}

/* Below the floor, an entry that did not survive was evicted, and so were all before it. */
static void settle_floor(pq *queue)
{
    const file_marks *marks = queue->marks;
    uint64_t tally = marks->floor, seq = marks->floor_seq;
    for (; tally > marks->evicted.tally && survived(queue, tally); tally--)
        seq = placed(queue, tally)->seq - 1;
    const slot *known = placed(queue, tally);
    move_evicted(queue, tally, known ? known->seq : seq, known);
}

/* Above the watermark, only an unbroken run can have been acknowledged. */
static uint64_t newest_survivor(pq *queue)
{
    uint64_t tally = MAX(queue->marks->watermark, queue->marks->evicted.tally);
    while (tally < last_place(queue) && survived(queue, tally + 1))
        tally++;
    return tally;
}

static void drop_outsiders(pq *queue, rebuild_cause cause, uint64_t newest)
{
    FOR_EACH_SLOT (queue, entry) {
        if (slot_is_entry(entry) && entry->tally <= queue->marks->evicted.tally) {
            if (cause == REBUILD_CRASH && slot_is_signed(entry))
                history_add(queue, entry->signature);
            slot dead = *entry;
            dead.size = dead.state == SLOT_TRIMMED ? 0 : dead.size;
            dead.state = SLOT_ZOMBIE; /* a reader may have it pinned */
            if (cause == REBUILD_RUNNING)
                slot_write(queue, entry, dead);
            else
                slot_set_state(queue, entry, SLOT_FREE, 0);
        } else if (slot_is_entry(entry) &&
                   (entry->tally > newest || placed(queue, entry->tally) != entry)) {
            slot_set_state(queue, entry, SLOT_FREE, 0);
        }
    }
}

/* Each lost entry has left a slot behind; only a forged file can run out, and ends early. */
static uint64_t bury_missing(pq *queue, uint64_t newest)
{
    slot *spare = queue->slots, *end = queue->slots + queue->limits.slots;
    slot last = {.seq = queue->marks->evicted.seq, .inserted = queue->marks->evicted.time};
    pq_gap gap = {0};
    uint64_t tally = queue->marks->evicted.tally;
    for (; tally < newest; tally++) {
        slot *entry = placed(queue, tally + 1);
        if (!entry || entry->state == SLOT_FREE || entry->seq <= last.seq) {
            if (entry)
                slot_set_state(queue, entry, SLOT_FREE, 0);
            while (!entry && spare < end && spare->state != SLOT_FREE)
                spare++;
            if ((!entry && (entry = spare) == end) || last.seq + 1 >= SEQ_LIMIT)
                break;
            slot_write(queue, entry,
                       (slot){.inserted = last.inserted,
                              .seq = last.seq + 1,
                              .tally = tally + 1,
                              .state = SLOT_TRIMMED,
                              .reason = PQ_GAP_DAMAGED});
            order_ring(queue, tally + 1)->slot = slot_number(queue, entry);
            loss_add(&gap, entry, PQ_GAP_DAMAGED);
        }
        last = *entry;
    }
    queue->marks->last_seq = MAX(queue->marks->last_seq, last.seq);
    if (gap.count) {
        queue->counters->damaged += gap.count;
        gap_identify(&gap, queue->identity.id, last.seq);
        loss_log(queue, &gap, "queue");
    }
    return tally;
}

void salvage(pq *queue, rebuild_cause cause)
{
    file_marks *marks = queue->marks;
    census found = take_census(queue);
    bool trusted = cause != REBUILD_UNSEALED && marks_are_plausible(queue);
    if (!trusted)
        derive_marks(queue, &found);
    place_entries(queue, cause);
    uint64_t newest = MIN(MAX(found.newest, marks->watermark), last_place(queue));
    if (cause == REBUILD_CRASH && trusted) {
        settle_floor(queue);
        newest = newest_survivor(queue);
        marks->last_seq = marks->ceiling;
    }
    newest = MAX(newest, marks->evicted.tally);
    drop_outsiders(queue, cause, newest);
    queue->index->newest = bury_missing(queue, newest);
    if (queue->index->newest < newest)
        drop_outsiders(queue, cause, queue->index->newest);
    marks->watermark = MIN(MAX(marks->watermark, marks->evicted.tally), queue->index->newest);
    marks->floor = MIN(MAX(marks->floor, marks->evicted.tally), marks->watermark);
    marks->ceiling = MAX(marks->ceiling, marks->last_seq);
}
