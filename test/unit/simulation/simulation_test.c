/* The link's promises, under loss, delay, reordering, duplication, damage and restarts.
 * PQRELAY_SEEDS sets how many worlds each test lives through; a failure prints its seed. */
#include "world.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define START SECOND
#define PATIENCE (10 * MINUTE)

typedef struct route {
    upstream from;
    usw_session *sender, *receiver;
    channel down, up;
    int64_t restart_at;
    unsigned sessions;
    bool frozen, stood_by;
} route;

typedef struct world {
    dice luck;
    int64_t now, next_event, pace;
    int64_t calm_from; /* faults stop, so that delivery must complete */
    weather sky;
    unsigned cuts, power_cuts, evictions, freezes; /* chances at each event */
    usw_message terms;
    usw_budget budget;
    store store;
    unsigned links;
    route routes[UPSTREAMS_MAX];
} world;

static uint64_t current_seed;

static void open_session(world *self, unsigned link)
{
    route *way = &self->routes[link];
    usw_message hello = self->terms, welcome = {.capabilities = USW_CAPABILITIES};
    hello.session = roll(&self->luck, UINT64_MAX);
    store_greet(&self->store, link, &hello);
    usw_source *source = &way->from.source;
    source->seek(source, &hello.position, NULL);
    way->sender = usw_sender_new(&(usw_sender_setup){&hello, &welcome, source, &self->budget, NULL},
                                 self->now);
    way->receiver = usw_receiver_new(
        &(usw_receiver_setup){&hello, &welcome, &self->store.doors[link].sink}, self->now);
    usw_receiver_set_policy(way->receiver,
                            (usw_receiver_policy){USW_CREDIT_MAX, true, self->links > 1});
    way->sessions++;
}

static void close_session(world *self, route *way)
{
    if (!way->sender)
        return;
    /* Acknowledgements stay on their way, for the next session to ignore. */
    channel_clear(&way->down);
    assert_true(usw_session_drained(way->sender));
    usw_session_free(way->sender);
    usw_session_free(way->receiver);
    way->sender = way->receiver = NULL;
    way->restart_at = self->now + (int64_t)roll(&self->luck, 200 * MILLISECOND);
}

static void run_end(world *self, usw_session *end, channel *out)
{
    usw_output output;
    while (end->due <= self->now && usw_session_next(end, self->now, &output)) {
        assert_true(output.stream < end->figures.streams);
        channel_send(out, &output, &self->sky, &self->luck, self->now);
    }
}

/* Returns when it next has something to do. */
static int64_t run_link(world *self, unsigned link)
{
    route *way = &self->routes[link];
    if (!way->sender && (way->frozen || self->now < way->restart_at))
        return way->frozen ? USW_NEVER : way->restart_at;
    if (!way->sender)
        open_session(self, link);
    int64_t due = USW_NEVER;
    channel_deliver(&way->down, way->receiver, self->now);
    run_end(self, way->receiver, &way->up);
    if (!way->frozen) {
        due = channel_deliver(&way->up, way->sender, self->now);
        way->sender->figures.streams =
            MAX(way->sender->figures.streams, way->receiver->figures.wanted);
        run_end(self, way->sender, &way->down);
        due = MIN(due, way->sender->due);
    }
    due = MIN(due, channel_deliver(&way->down, way->receiver, self->now));
    way->stood_by |= way->receiver->figures.standby;
    if (!way->sender->ending.cause && !way->receiver->ending.cause)
        return MIN(due, way->receiver->due);
    close_session(self, way);
    return way->restart_at;
}

static void befall(world *self, route *way)
{
    upstream *from = &way->from;
    if (chance(&self->luck, self->cuts))
        close_session(self, way);
    if (chance(&self->luck, self->evictions))
        from->evicted += roll(&self->luck, from->inserted - from->evicted + 1);
    way->frozen ^= way == self->routes && chance(&self->luck, self->freezes);
}

static void happen(world *self)
{
    bool stormy = self->now < self->calm_from;
    uint64_t inserted = self->routes[0].from.inserted + 1 + roll(&self->luck, 3);
    for (route *way = self->routes; way < self->routes + self->links; way++) {
        way->from.inserted = MIN(inserted, PRODUCTS);
        if (way->sender && usw_sender_is_waiting(way->sender))
            usw_session_wake_by(way->sender, self->now);
        if (stormy)
            befall(self, way);
    }
    if (stormy && chance(&self->luck, self->power_cuts)) {
        for (unsigned link = 0; link < self->links; link++)
            close_session(self, &self->routes[link]);
        store_lose_power(&self->store);
    }
    if (!stormy)
        self->sky.loss = self->sky.damage = 0;
    bool more = stormy || inserted < PRODUCTS;
    self->next_event =
        more ? self->now + (int64_t)roll(&self->luck, (uint64_t)self->pace) : USW_NEVER;
}

static bool is_settled(const world *self)
{
    for (const route *way = self->routes; way < self->routes + self->links; way++)
        if (!way->frozen && way->from.acknowledged < PRODUCTS)
            return false;
    return true;
}

static void live(world *self)
{
    for (unsigned turns = 0; !is_settled(self); turns++) {
        assert_true(self->now < START + PATIENCE && turns < 1000000);
        self->store.time = self->now;
        if (self->now >= self->next_event)
            happen(self);
        int64_t due = self->next_event;
        for (unsigned link = 0; link < self->links; link++) {
            int64_t link_due = run_link(self, link);
            due = MIN(due, link_due);
        }
        self->now = MAX(due, self->now + 1);
    }
    for (route *way = self->routes; way < self->routes + self->links; way++) {
        close_session(self, way);
        channel_clear(&way->up);
    }
    assert_true(store_has_all(&self->store.disk, PRODUCTS));
    assert_int_equal(self->budget.used, 0);
}

/* A world with delay, reordering and duplication, but no fault that should end a session. */
static void create(world *self, uint64_t seed, unsigned links)
{
    *self = (world){.luck = {seed << 32}, .now = START, .links = links};
    dice *luck = &self->luck;
    current_seed = seed;
    store_open(&self->store, luck, seed);
    for (unsigned link = 0; link < links; link++)
        upstream_open(&self->routes[link].from, &self->store, (uint8_t)(link + 1));
    self->pace = chance(luck, 300) ? MILLISECOND : 100 * MILLISECOND;
    self->store.busy = chance(luck, 300) ? 100 : 0;
    self->sky = (weather){.duplication = chance(luck, 500) ? 100 : 0,
                          .delay = 1 + (int64_t)roll(luck, 60 * MILLISECOND),
                          .jitter = (int64_t)roll(luck, 40 * MILLISECOND)};
    self->terms = (usw_message){.purpose = USW_SUBSCRIBE,
                                .capabilities = USW_CAPABILITIES,
                                .options = USW_HELD | (chance(luck, 100) ? USW_COMPRESS : 0),
                                .streams = roll(luck, 5),
                                .rate = chance(luck, 250) ? 200000 + roll(luck, 2000000) : 0,
                                .timeout = 2 * SECOND};
}

static void add_storm(world *self)
{
    self->calm_from = START + MIN(100 * self->pace, 5 * SECOND);
    self->sky.loss = (unsigned)roll(&self->luck, 40);
    self->sky.damage = (unsigned)roll(&self->luck, 40);
    self->cuts = (unsigned)roll(&self->luck, 150);
    self->power_cuts = (unsigned)roll(&self->luck, 100);
}

static void assert_nothing_lost(const world *self)
{
    for (uint64_t seq = 1; seq <= PRODUCTS; seq++)
        assert_int_equal(self->store.disk.products[seq], PRESENT);
}

static uint64_t catalogue_bytes(uint64_t edition)
{
    uint64_t bytes = 0;
    for (uint64_t seq = 1; seq <= PRODUCTS; seq++)
        bytes += usw_record_size(catalogue(edition, seq)->description_size,
                                 catalogue(edition, seq)->info.size);
    return bytes;
}

static uint64_t seeds(void)
{
    const char *given = getenv("PQRELAY_SEEDS");
    return given ? strtoull(given, NULL, 10) : 1000;
}

static void disorder_alone_costs_no_session_and_no_byte(void **state)
{
    for (uint64_t seed = 0; seed < seeds(); seed++) {
        world *self = *state;
        create(self, seed, 1);
        live(self);
        assert_nothing_lost(self);
        assert_int_equal(self->routes[0].sessions, 1);
        assert_true(self->routes[0].down.body_bytes <= catalogue_bytes(seed));
    }
}

static void a_held_receiver_gets_everything_through_any_storm(void **state)
{
    uint64_t sessions = 0;
    for (uint64_t seed = 0; seed < seeds(); seed++) {
        world *self = *state;
        create(self, seed, 1);
        add_storm(self);
        live(self);
        assert_nothing_lost(self);
        sessions += self->routes[0].sessions;
    }
    assert_true(sessions > 2 * seeds());
}

static void an_overrun_receiver_is_told_of_all_that_it_lost(void **state)
{
    uint64_t lost = 0;
    for (uint64_t seed = 0; seed < seeds(); seed++) {
        world *self = *state;
        create(self, seed, 1);
        add_storm(self);
        self->evictions = 100;
        live(self);
        for (uint64_t seq = 1; seq <= PRODUCTS; seq++)
            lost += self->store.disk.products[seq] == IN_GAP;
    }
    assert_true(lost > seeds());
}

static void two_upstreams_deliver_each_product_once_though_one_freezes(void **state)
{
    uint64_t standbys = 0;
    for (uint64_t seed = 0; seed < seeds(); seed++) {
        world *self = *state;
        create(self, seed, 2);
        if (seed % 2)
            add_storm(self);
        self->calm_from = START + 30 * self->pace;
        self->freezes = 50;
        live(self);
        assert_nothing_lost(self);
        standbys += self->routes[0].stood_by || self->routes[1].stood_by;
    }
    assert_true(standbys > seeds() / 2);
}

static int set_up(void **state)
{
    static world the_world;
    *state = &the_world;
    return 0;
}

static int tell_seed(void **state)
{
    (void)state;
    if (current_seed + 1 < seeds())
        print_error("the seed was %lu\n", current_seed);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(disorder_alone_costs_no_session_and_no_byte, tell_seed),
        cmocka_unit_test_teardown(a_held_receiver_gets_everything_through_any_storm, tell_seed),
        cmocka_unit_test_teardown(an_overrun_receiver_is_told_of_all_that_it_lost, tell_seed),
        cmocka_unit_test_teardown(two_upstreams_deliver_each_product_once_though_one_freezes,
                                  tell_seed),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
