#include "world.h"

#include "base/checksum.h"
#include "product/feed.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define SYNC_EVERY (20 * MILLISECOND)

enum { EDITIONS = 16, LARGEST = 300000 };

uint64_t roll(dice *luck, uint64_t sides)
{
    luck->state++;
    return checksum_of(&luck->state, sizeof luck->state) % sides;
}

bool chance(dice *luck, unsigned per_thousand)
{
    return per_thousand && roll(luck, 1000) < per_thousand;
}

static uint64_t pick_size(dice *luck)
{
    if (chance(luck, 25))
        return LARGEST - roll(luck, 40000);
    return chance(luck, 50) ? 0 : roll(luck, chance(luck, 150) ? 60000 : 2000);
}

/* Writes a product's record at `record`, and returns the end of that. */
static uint8_t *compose(usw_product *product, uint64_t seq, dice *luck, uint8_t *record)
{
    pq_info info = {.id = "product",
                    .feed = "",
                    .origin = "",
                    .attributes = "",
                    .feed_mask = FEED_EXP,
                    .size = pick_size(luck),
                    .number = seq,
                    .signature = {(uint8_t)seq}};
    uint8_t *description = record + USW_RECORD_LEAD,
            *content = description + description_size(&info);
    for (size_t i = 0; i < info.size; i++)
        content[i] = (uint8_t)roll(luck, 16);
    info.checksum = checksum_of(content, info.size);
    *product = (usw_product){.info = info,
                             .description = description,
                             .description_size = description_encode(&info, description),
                             .content = content,
                             .seq = seq,
                             .record = record};
    return record + usw_record_size(product->description_size, info.size);
}

const usw_product *catalogue(uint64_t edition, uint64_t seq)
{
    static uint8_t shelves[EDITIONS][PRODUCTS * LARGEST / 4];
    static usw_product products[EDITIONS][PRODUCTS + 1];
    edition %= EDITIONS;
    dice luck = {edition << 32};
    uint8_t *at = shelves[edition];
    for (uint64_t next = 1; !products[edition][PRODUCTS].seq; next++)
        at = compose(&products[edition][next], next, &luck, at + (chance(&luck, 50) ? 8 : 0));
    return &products[edition][seq];
}

bool store_has_all(const struct holdings *holdings, uint64_t through)
{
    for (uint64_t seq = 1; seq <= through; seq++)
        if (holdings->products[seq] == MISSING)
            return false;
    return true;
}

static pq_status add(store *self, uint64_t seq)
{
    if (self->now.products[seq] == PRESENT)
        return PQ_DUPLICATE;
    assert_true(store_has_all(&self->now, seq - 1));
    self->now.products[seq] = PRESENT;
    return PQ_OK;
}

static pq_status take(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                      pq_error *error)
{
    store *self = ((struct door *)sink)->store;
    for (; *done < count; ++*done) {
        usw_product *product = &products[*done];
        if (chance(self->luck, self->busy))
            return error_set(error, PQ_BUSY, "full");
        const usw_product *original = catalogue(self->edition, product->info.number);
        assert_int_equal(product->info.size, original->info.size);
        assert_false(memcmp(product->content, original->content, original->info.size));
        product->duplicate = add(self, original->seq) == PQ_DUPLICATE;
    }
    return PQ_OK;
}

static pq_status begin(usw_sink *sink, const usw_product *product, uint64_t offset, pq_error *error)
{
    struct door *door = (struct door *)sink;
    uint64_t seq = product->info.number;
    if (offset) {
        assert_int_equal(door->partial_seq, seq);
        assert_int_equal(door->filled, offset);
        return PQ_OK;
    }
    if (door->store->now.products[seq] == PRESENT)
        return PQ_DUPLICATE;
    if (chance(door->store->luck, door->store->busy))
        return error_set(error, PQ_BUSY, "full");
    door->partial_seq = seq;
    door->filled = 0;
    door->spoilt = false;
    return PQ_OK;
}

static pq_status write_piece(usw_sink *sink, const void *bytes, size_t size, pq_error *error)
{
    struct door *door = (struct door *)sink;
    if (chance(door->store->luck, door->store->busy)) /* as when it is cutting */
        return error_set(error, PQ_BUSY, "full");
    const usw_product *original = catalogue(door->store->edition, door->partial_seq);
    assert_true(door->filled + size <= original->info.size);
    door->spoilt |= memcmp(bytes, (const uint8_t *)original->content + door->filled, size) != 0;
    door->filled += size;
    door->written = door->store->time;
    return PQ_OK;
}

static void abort_partial(usw_sink *sink)
{
    ((struct door *)sink)->partial_seq = 0;
}

static pq_status commit(usw_sink *sink, pq_error *error)
{
    struct door *door = (struct door *)sink;
    if (chance(door->store->luck, door->store->busy))
        return error_set(error, PQ_BUSY, "full");
    uint64_t seq = door->partial_seq;
    assert_int_equal(door->filled, catalogue(door->store->edition, seq)->info.size);
    abort_partial(sink);
    return door->spoilt ? PQ_DAMAGED : add(door->store, seq);
}

static pq_status notice(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                        pq_error *error)
{
    (void)error;
    const store *self = ((struct door *)sink)->store;
    while (*done < count && self->now.products[products[*done].info.number] == PRESENT)
        ++*done;
    return PQ_OK;
}

static bool is_arriving(usw_sink *sink, const uint8_t *signature, int64_t since)
{
    const struct door *door = (struct door *)sink, *other = &door->store->doors[!door->link];
    return other->partial_seq == signature[0] && other->written > since;
}

static pq_status take_gap(usw_sink *sink, const pq_gap *gap, pq_error *error)
{
    (void)error;
    store *self = ((struct door *)sink)->store;
    assert_int_equal(gap->count, gap->to - gap->from + 1);
    for (int64_t seq = gap->from; seq <= gap->to; seq++)
        if (self->now.products[seq] == MISSING)
            self->now.products[seq] = IN_GAP;
    return PQ_OK;
}

static pq_status advance(usw_sink *sink, const pq_position *position, bool caught_up,
                         pq_error *error)
{
    (void)caught_up, (void)error;
    struct door *door = (struct door *)sink;
    assert_true(store_has_all(&door->store->now, position->seq));
    door->store->now.cursors[door->link] = *position;
    return PQ_OK;
}

static pq_status durable(usw_sink *sink, int64_t now, pq_position *position, int64_t *due,
                         pq_error *error)
{
    (void)error;
    struct door *door = (struct door *)sink;
    store *self = door->store;
    if (now >= self->synced + SYNC_EVERY) {
        self->disk = self->now;
        self->synced = now;
    }
    *position = self->disk.cursors[door->link];
    if (position->seq != self->now.cursors[door->link].seq)
        *due = MIN(*due, self->synced + SYNC_EVERY);
    return PQ_OK;
}

void store_open(store *self, dice *luck, uint64_t edition)
{
    *self = (store){.luck = luck, .edition = edition};
    for (unsigned link = 0; link < UPSTREAMS_MAX; link++)
        self->doors[link] = (struct door){.sink = {take, begin, write_piece, commit, abort_partial,
                                                   notice, is_arriving, take_gap, advance, durable},
                                          .store = self,
                                          .link = link};
}

void store_greet(const store *self, unsigned link, usw_message *hello)
{
    const struct door *door = &self->doors[link];
    hello->position = self->now.cursors[link];
    hello->credit = USW_CREDIT_FIRST;
    if (!door->partial_seq)
        return;
    const pq_info *info = &catalogue(self->edition, door->partial_seq)->info;
    memcpy(hello->partial.bytes, info->signature, sizeof info->signature);
    hello->partial_checksum = info->checksum;
    hello->offset = door->filled;
}

void store_lose_power(store *self)
{
    self->now = self->disk;
    for (unsigned link = 0; link < UPSTREAMS_MAX; link++)
        self->doors[link].partial_seq = 0;
}

static usw_found peek(usw_source *source, pq_error *error)
{
    (void)error;
    upstream *self = (upstream *)source;
    if (self->in_hand == USW_FOUND_GAP)
        return USW_FOUND_GAP;
    if (self->passed < self->evicted) {
        self->gap_end = self->evicted;
        source->gap = (pq_gap){.reason = PQ_GAP_EVICTED,
                               .count = self->evicted - self->passed,
                               .from = (int64_t)self->passed + 1,
                               .to = (int64_t)self->evicted};
        return self->in_hand = USW_FOUND_GAP;
    }
    if (self->passed == self->inserted)
        return USW_FOUND_NOTHING;
    source->product = *catalogue(self->receiver->edition, self->passed + 1);
    return self->in_hand = USW_FOUND_PRODUCT;
}

static void pass(usw_source *source)
{
    upstream *self = (upstream *)source;
    assert_int_not_equal(self->in_hand, USW_FOUND_NOTHING);
    self->passed = self->in_hand == USW_FOUND_GAP ? self->gap_end : self->passed + 1;
    self->in_hand = USW_FOUND_NOTHING;
}

static pq_position position(usw_source *source)
{
    upstream *self = (upstream *)source;
    return (pq_position){.queue_id = {self->id}, .seq = self->passed};
}

static pq_status acknowledge(usw_source *source, const pq_position *position, pq_error *error)
{
    (void)error;
    upstream *self = (upstream *)source;
    assert_true(store_has_all(&self->receiver->disk, position->seq));
    self->acknowledged = MAX(self->acknowledged, position->seq);
    return PQ_OK;
}

static bool may_lend(usw_source *source)
{
    return !chance(((upstream *)source)->receiver->luck, 20);
}

static void keep(usw_source *source, uint64_t seq)
{
    upstream *self = (upstream *)source;
    assert_true(!seq || seq >= self->kept);
    self->kept = seq;
}

static pq_status seek(usw_source *source, const pq_position *position, pq_error *error)
{
    (void)error;
    upstream *self = (upstream *)source;
    assert_int_equal(self->kept, 0);
    self->passed = position->seq;
    self->in_hand = USW_FOUND_NOTHING;
    return PQ_OK;
}

void upstream_open(upstream *self, const store *receiver, uint8_t id)
{
    *self = (upstream){.source = {.peek = peek,
                                  .pass = pass,
                                  .position = position,
                                  .acknowledge = acknowledge,
                                  .may_lend = may_lend,
                                  .keep = keep,
                                  .seek = seek},
                       .receiver = receiver,
                       .id = id};
}
