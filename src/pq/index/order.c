#include "pq/index/order.h"

#include "base/clock.h"

void order_append(pq *queue, const slot *entry)
{
    index_state *index = queue->index;
    *order_ring(queue, entry->tally) =
        (order_entry){slot_number(queue, entry), (uint32_t)index->products, index->bytes};
    index->newest = entry->tally;
    if (entry->state == SLOT_PRODUCT) {
        index->products++;
        index->bytes += entry->size;
    }
}

void order_recount(pq *queue, uint64_t tally)
{
    uint64_t newest = queue->index->newest;
    queue->index->products = order_ring(queue, tally)->products;
    queue->index->bytes = order_ring(queue, tally)->bytes;
    for (; tally <= newest; tally++) {
        const slot *entry = order_at(queue, tally);
        if (index_is_broken(queue))
            return;
        order_append(queue, entry);
    }
}

typedef bool order_test(pq *queue, uint64_t tally, uint64_t key);

static uint64_t bisect(pq *queue, order_test *qualifies, uint64_t key)
{
    uint64_t low = queue->marks->evicted.tally, high = queue->index->newest;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (qualifies(queue, middle, key))
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static bool seq_within(pq *queue, uint64_t tally, uint64_t seq)
{
    return order_at(queue, tally)->seq <= seq;
}

static bool time_before(pq *queue, uint64_t tally, uint64_t time)
{
    return order_at(queue, tally)->inserted < (int64_t)time;
}

static bool leaves_more_bytes(pq *queue, uint64_t tally, uint64_t bytes)
{
    return queue->index->bytes - order_ring(queue, tally)->bytes > bytes;
}

static bool leaves_more_products(pq *queue, uint64_t tally, uint64_t products)
{
    return (uint32_t)queue->index->products - order_ring(queue, tally)->products > products;
}

uint64_t order_through_seq(pq *queue, uint64_t seq)
{
    uint64_t evicted = queue->marks->evicted.tally, newest = queue->index->newest;
    if (seq >= queue->marks->last_seq)
        return newest;
    uint64_t behind = queue->marks->last_seq - seq; /* exact, unless a recovery skipped numbers */
    if (behind < newest - evicted && order_at(queue, newest - behind)->seq == seq)
        return newest - behind;
    if (seq <= queue->marks->evicted.seq)
        return evicted;
    uint64_t ahead = seq - queue->marks->evicted.seq;
    if (ahead <= newest - evicted && order_at(queue, evicted + ahead)->seq == seq)
        return evicted + ahead;
    return bisect(queue, seq_within, seq);
}

uint64_t order_before_time(pq *queue, int64_t time)
{
    return time ? bisect(queue, time_before, (uint64_t)time) : queue->marks->evicted.tally;
}

uint64_t order_leaving_bytes(pq *queue, uint64_t bytes)
{
    return bisect(queue, leaves_more_bytes, bytes);
}

uint64_t order_leaving_products(pq *queue, uint64_t products)
{
    return bisect(queue, leaves_more_products, products);
}

pq_lag order_after(pq *queue, uint64_t tally)
{
    if (tally >= queue->index->newest)
        return (pq_lag){0};
    const order_entry *first = order_ring(queue, tally + 1);
    uint32_t products = (uint32_t)queue->index->products - first->products;
    return (pq_lag){products, queue->index->bytes - first->bytes,
                    products ? order_at(queue, tally + 1)->inserted : 0};
}

pq_position order_position(pq *queue, uint64_t tally)
{
    const file_marks *marks = queue->marks;
    if (tally > marks->evicted.tally)
        return slot_position(queue, order_at(queue, tally));
    pq_position position = {.seq = marks->evicted.seq,
                            .tally = marks->evicted.tally,
                            .time = marks->evicted.time,
                            .proof = marks->evicted.proof};
    memcpy(position.queue_id, queue->identity.id, QUEUE_ID_SIZE);
    return position;
}

int64_t order_now(pq *queue)
{
    if (!queue->turn.now)
        queue->turn.now = clock_wall();
    return queue->turn.now;
}

/* A clock that is back inside a stretch which the entries leapt over had stepped forward wrongly,
 * and their times come back with it. One that is back among the entries is itself the wrong one. */
static bool come_back(pq *queue, int64_t now)
{
    uint64_t tally = order_before_time(queue, now + 1) + 1;
    if (now < queue->identity.created || tally > queue->index->newest ||
        order_at(queue, tally)->inserted <= now + MINUTE)
        return false;
    for (; tally <= queue->index->newest; tally++)
        order_at(queue, tally)->inserted = now;
    queue->marks->evicted.time = MIN(queue->marks->evicted.time, now);
    return true;
}

int64_t order_stamp(pq *queue)
{
    int64_t now = order_now(queue);
    if (queue->index->newest == queue->marks->evicted.tally)
        return now;
    int64_t last = order_at(queue, queue->index->newest)->inserted;
    return last <= now || (last > now + MINUTE && come_back(queue, now)) ? now : last;
}
