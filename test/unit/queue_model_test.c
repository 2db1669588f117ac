/* Random inserts, deletes, pins, holds and reservations, against a reference that is plainly right:
 * arrays, and searches that try everything. It predicts each result, and each product's offset. */
#include "queue_kit.h"

#include "pq/file/record.h"

enum { SIZE = 24000, SLOTS = 40, HISTORY = 30, PINS = 3, STEPS = 1500, SEEDS = 24 };

typedef enum fate { LIVE, BURIED, GONE } fate;

typedef struct item {
    uint64_t n, size, offset, length;
    fate fate;
    bool occupies; /* a slot, and `length` bytes */
} item;

typedef struct world {
    unsigned seed;
    pq *queue;
    pq_cursor *hold;
    pq_reader *pins[PINS];
    pq_product pinned[PINS];
    pq_draft *draft;

    item items[STEPS + 1]; /* by sequence number; [0] is the draft */
    uint64_t newest, evicted, held_after, next_n;
    uint64_t history[2 * STEPS], history_count;
    uint64_t evictions, refusals;
} world;

static uint64_t below(world *w, uint64_t limit)
{
    return (uint64_t)rand_r(&w->seed) % limit;
}

static bool is_pinned(const world *w, uint64_t seq)
{
    for (int i = 0; i < PINS; i++)
        if (w->pins[i] && w->pinned[i].seq == seq)
            return true;
    return false;
}

/* The smallest hole that is large enough, and the lowest of those. */
static bool best_fit(const world *w, uint64_t length, uint64_t *offset)
{
    extent used[SLOTS + 1] = {{0}};
    size_t count = 1;
    for (uint64_t seq = 0; seq <= w->newest; seq++)
        if (w->items[seq].occupies)
            used[count++] = (extent){w->items[seq].offset, w->items[seq].length};
    uint64_t best = UINT64_MAX;
    for (size_t i = 0; i < count && count <= SLOTS; i++) {
        uint64_t start = used[i].offset + used[i].length, end = SIZE;
        for (size_t j = 1; j < count; j++)
            if (used[j].offset >= start)
                end = MIN(end, used[j].offset);
        if (end - start >= length &&
            (end - start < best || (end - start == best && start < *offset))) {
            best = end - start;
            *offset = start;
        }
    }
    return best != UINT64_MAX;
}

static void free_unpinned(world *w, uint64_t through)
{
    for (uint64_t seq = 1; seq <= through; seq++)
        w->items[seq].occupies &= is_pinned(w, seq);
}

static bool make_room(world *w, item *made)
{
    made->length = record_length(description_size(&sample_of(made->n, 0)->info), made->size);
    if (best_fit(w, made->length, &made->offset))
        return true;
    free_unpinned(w, w->evicted);
    uint64_t through = w->evicted;
    while (!best_fit(w, made->length, &made->offset)) {
        if (through >= MIN(w->held_after, w->newest)) {
            for (; through > w->evicted; through--)
                w->items[through].occupies = true;
            w->refusals++;
            return false;
        }
        free_unpinned(w, ++through);
    }
    for (; w->evicted < through; w->evictions++) {
        item *oldest = &w->items[++w->evicted];
        if (oldest->fate == LIVE)
            w->history[w->history_count++] = oldest->n;
        oldest->fate = GONE;
    }
    return true;
}

static bool is_known(const world *w, uint64_t n, bool arrival)
{
    for (uint64_t seq = w->evicted + 1; seq <= w->newest; seq++)
        if (w->items[seq].n == n && w->items[seq].fate == LIVE)
            return true;
    for (uint64_t age = 0; arrival && age < MIN(w->history_count, HISTORY); age++)
        if (w->history[w->history_count - 1 - age] == n)
            return true;
    return false;
}

static item new_item(world *w)
{
    uint64_t scale = below(w, 8) ? (w->next_n / 100 % 2 ? 900 : 60) : SIZE / 2;
    return (item){.n = ++w->next_n, .size = below(w, scale), .occupies = true};
}

static void insert(world *w)
{
    bool arrival = below(w, 2), again = w->newest && below(w, 5) == 0;
    item made = again ? w->items[w->newest - below(w, MIN(w->newest, 90))] : new_item(w);
    made.fate = LIVE;
    made.occupies = true;
    pq_status expected = is_known(w, made.n, arrival) ? PQ_DUPLICATE
                         : make_room(w, &made)        ? PQ_OK
                                                      : PQ_BUSY;
    assert_int_equal((arrival ? kit_arrive : kit_insert)(w->queue, made.n, made.size), expected);
    if (expected == PQ_OK)
        w->items[++w->newest] = made;
}

static void start_or_end_draft(world *w)
{
    item *made = &w->items[0];
    if (!w->draft) {
        item wanted = new_item(w);
        pq_status expected = make_room(w, &wanted) ? PQ_OK : PQ_BUSY;
        assert_int_equal(
            pq_reserve(w->queue, &sample_of(wanted.n, wanted.size)->info, &w->draft, NULL),
            expected);
        if (expected == PQ_OK)
            *made = wanted;
        return;
    }
    if (below(w, 3)) {
        assert_ok(pq_write(w->draft, sample_of(made->n, made->size)->content, made->size, NULL));
        assert_ok(pq_commit(w->draft, NULL, NULL));
        w->items[++w->newest] = *made;
    } else {
        pq_abort(w->draft);
    }
    w->draft = NULL;
    made->occupies = false;
}

static uint64_t any_seq(world *w)
{
    return w->evicted + 1 + below(w, w->newest - w->evicted + 1);
}

static void delete_one(world *w)
{
    uint64_t seq = any_seq(w), deleted;
    item *victim = &w->items[seq];
    bool force = below(w, 2), live = seq <= w->newest && victim->fate == LIVE;
    bool refused = live && !force && seq > w->held_after;
    assert_int_equal(pq_delete(w->queue, &seq, 1, force, &deleted, NULL),
                     refused ? PQ_BUSY : PQ_OK);
    assert_int_equal(deleted, live && !refused);
    if (refused)
        return;
    free_unpinned(w, w->evicted);
    if (live) {
        victim->fate = BURIED;
        w->history[w->history_count++] = victim->n;
    }
    if (seq <= w->newest && !is_pinned(w, seq))
        victim->length = record_length(description_size(&sample_of(victim->n, 0)->info), 0);
}

static pq_position position_at(const world *w, uint64_t seq)
{
    pq_position position = {.seq = seq, .tally = seq};
    memcpy(position.queue_id, pq_id(w->queue), QUEUE_ID_SIZE);
    return position;
}

static void pin_or_unpin(world *w)
{
    uint64_t i = below(w, PINS), seq = any_seq(w);
    if (w->pins[i]) {
        assert_true(sample_matches(&w->pinned[i]));
        pq_reader_close(w->pins[i]);
        w->pins[i] = NULL;
    } else if (seq <= w->newest && w->items[seq].fate == LIVE) {
        pq_position before = position_at(w, seq - 1);
        assert_ok(pq_reader_new(w->queue, NULL, 0, &w->pins[i], NULL));
        assert_ok(pq_reader_seek(w->pins[i], &before, NULL));
        assert_ok(pq_read(w->pins[i], &w->pinned[i], NULL, NULL));
        assert_int_equal(w->pinned[i].seq, seq);
        pq_reader_narrow(w->pins[i]);
    }
}

static void move_hold(world *w)
{
    bool held = below(w, 3);
    pq_position position = position_at(w, any_seq(w) - 1);
    assert_ok(
        pq_cursor_declare(w->queue, PQ_CURSOR_FILING, "hold", &(pq_hold){.held = held}, 0, NULL));
    if (!w->hold)
        assert_ok(pq_cursor_open(w->queue, PQ_CURSOR_FILING, "hold", &w->hold, NULL));
    assert_ok(pq_cursor_move(w->hold, &position, NULL));
    w->held_after = held ? position.seq : UINT64_MAX;
}

static void compare(world *w)
{
    pq_error error;
    if (pq_check_indexes(w->queue, &error) != PQ_OK)
        fail_msg("%s", error.message);
    pq_reader *reader;
    pq_product product;
    pq_status status;
    uint64_t products = 0, bytes = 0;
    assert_ok(pq_reader_new(w->queue, NULL, 0, &reader, NULL));
    for (uint64_t seq = w->evicted + 1; seq <= w->newest; seq++) {
        if (w->items[seq].fate != LIVE)
            continue;
        while ((status = pq_read(reader, &product, NULL, NULL)) == PQ_GAP) {
        }
        assert_ok(status);
        assert_int_equal(product.seq, seq);
        assert_int_equal(product.info.number, w->items[seq].n);
        assert_ptr_equal(product.description,
                         w->queue->data + w->items[seq].offset + PQ_RECORD_BINDING);
        products++;
        bytes += product.info.size;
    }
    pq_reader_close(reader);
    pq_stats stats = kit_stats(w->queue);
    assert_int_equal(stats.products, products);
    assert_int_equal(stats.bytes, bytes);
    assert_int_equal(stats.recoveries, 0);
}

static void the_queue_does_what_the_reference_does(void **state)
{
    (void)state;
    static world w;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        w = (world){.seed = seed, .held_after = UINT64_MAX};
        w.queue =
            kit_create("queue", (pq_limits){.size = SIZE, .slots = SLOTS, .history = HISTORY});
        void (*const rarer[])(world *) = {start_or_end_draft, delete_one, pin_or_unpin, move_hold};
        for (int step = 0; step < STEPS; step++) {
            uint64_t choice = below(&w, 4 * COUNT_OF(rarer));
            (choice < COUNT_OF(rarer) ? rarer[choice] : insert)(&w);
            compare(&w);
        }
        assert_true(w.evictions > 100 && w.refusals > 10);
        pq_abort(w.draft);
        for (int i = 0; i < PINS; i++)
            pq_reader_close(w.pins[i]);
        pq_cursor_close(w.hold);
        pq_close(w.queue);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_queue_does_what_the_reference_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
