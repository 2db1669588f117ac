/* How a sender paces itself: shared rates, and the search for the right number of streams. */
#include "base/bytes.h"
#include "base/clock.h"
#include "usw/session/flow/pacer.h"
#include "usw/session/flow/stream_count.h"
#include "usw/session/flow/window.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_rate_is_kept_and_shared_evenly_whatever_the_parcels(void **state)
{
    (void)state;
    for (uint64_t rate = 100000; rate <= 1000000000; rate *= 10) {
        usw_pacer pacer = {.rate = rate};
        usw_allowance parts[3] = {{.pacer = &pacer}, {.pacer = &pacer}, {.pacer = &pacer}};
        uint64_t sent[3] = {0};
        for (int64_t now = SECOND; now < 11 * SECOND; now += 700)
            for (size_t turn = 0; turn < 30; turn++) {
                size_t i = turn % COUNT_OF(parts);
                if (parts[i].ready > now)
                    continue;
                size_t size = usw_allowance_quantum(&parts[i]) / (1 + 3 * i);
                usw_allowance_spend(&parts[i], size, now);
                sent[i] += size;
            }
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            assert_in_range(sent[i], rate * 10 / 3 * 97 / 100, rate * 10 / 3 * 103 / 100);
    }
}

typedef struct path {
    int64_t rtt;
    unsigned enough;   /* streams that fill it */
    unsigned too_many; /* from which it drops packets; 0: it never does */
    bool idle, sagging, crowded, erratic;
    int64_t distance; /* by the kernel */
} path;

/* The number of streams in use most of the time. */
static unsigned settles_on(path way, int64_t duration)
{
    usw_stream_count stream_count = usw_stream_count_start(0);
    usw_stream_count_input input = {
        .rtt = way.rtt, .path_bound = !way.idle, .crowded = way.crowded, .distance = way.distance};
    input.yields_to_loss = way.erratic;
    unsigned uses[64 + 1] = {0}, commonest = 1;
    for (input.now = SECOND; input.now < duration; input.now += 10 * MILLISECOND) {
        /* As after slow start on a lossy path, each stream's rate falls for a while. */
        uint64_t each =
            way.sagging ? 100000U + (1000000U >> MIN(input.now / (SECOND / 2) - 2, 20)) : 100000;
        if (way.erratic && stream_count.streams > 8 && input.now < 3 * SECOND)
            each /= 4; /* bad luck in the first trial */
        input.retransmitted += way.erratic ? each / 100 : 0;
        input.joined = MAX(input.joined, stream_count.streams);
        input.delivered += each * MIN(stream_count.streams, way.enough);
        input.retransmitted += way.too_many && stream_count.streams >= way.too_many ? each : 0;
        usw_stream_count_update(&stream_count, &input);
        if (++uses[stream_count.streams] > uses[commonest])
            commonest = stream_count.streams;
    }
    return commonest;
}

static void streams_are_added_while_there_is_a_backlog_and_they_help(void **state)
{
    (void)state;
    assert_int_equal(settles_on((path){MILLISECOND, .enough = 1}, 5 * MINUTE), 1);
    assert_int_equal(settles_on((path){MILLISECOND, .enough = 4}, 5 * MINUTE), 4);
    assert_int_equal(settles_on((path){SECOND / 10, .enough = 16}, 5 * MINUTE), 16);
    assert_int_equal(settles_on((path){SECOND / 10, .enough = 16, .idle = true}, 5 * MINUTE), 1);
}

static void a_path_that_sags_gets_its_streams_soon(void **state)
{
    (void)state;
    assert_int_equal(
        settles_on((path){30 * MILLISECOND, .enough = 99, .sagging = true}, 12 * SECOND), 64);
}

static void one_unlucky_trial_does_not_hold_cubic_back(void **state)
{
    (void)state;
    path way = {30 * MILLISECOND, .enough = 99, .erratic = true};
    assert_int_equal(settles_on(way, 15 * SECOND), 64);
    way.enough = 16;
    assert_int_equal(settles_on(way, 5 * MINUTE), 16);
}

static void loss_puts_a_trial_off_but_not_for_ever(void **state)
{
    (void)state;
    path policed = {30 * MILLISECOND, .enough = 16, .too_many = 1};
    assert_int_equal(settles_on(policed, 15 * SECOND), 8);
    assert_int_equal(settles_on(policed, 5 * MINUTE), 16);
}

static void a_crowd_gets_streams_only_where_they_add_to_the_total(void **state)
{
    (void)state;
    path way = {SECOND / 10, .enough = 16, .crowded = true, .distance = SECOND / 10};
    assert_int_equal(settles_on(way, 5 * MINUTE), 16);
    way.too_many = 1;
    assert_int_equal(settles_on(way, 5 * MINUTE), 8);
    way.too_many = 0;
    way.distance = MILLISECOND / 10;
    assert_int_equal(settles_on(way, 5 * MINUTE), 1);
}

/* The size of parcels, once a stream that delivers `rate` bytes a second has found its limit. */
static size_t parcels_settle_at(uint64_t rate, unsigned company, int64_t timeout)
{
    static usw_window window;
    window = (usw_window){.company = company};
    usw_window_open(&window, UINT64_MAX, timeout);
    window.rtt = MILLISECOND;
    for (int64_t now = SECOND; window.consumed < 200;) {
        while (usw_window_choose(&window, 1) == 0)
            usw_window_send(&window, 0, usw_window_parcel_size(&window, 0), now);
        now += (int64_t)(window.flights[window.consumed + 1].size * (uint64_t)SECOND / rate);
        assert_true(
            usw_window_acknowledge(&window, &(usw_message){.consumed = window.consumed + 1}, now));
    }
    return usw_window_parcel_size(&window, 0);
}

static void parcels_shrink_for_a_slow_path_but_not_for_a_crowd(void **state)
{
    (void)state;
    assert_in_range(parcels_settle_at(2000000, 0, MINUTE), 16 * KIB, 64 * KIB);
    assert_in_range(parcels_settle_at(2000000, 200, MINUTE), 512 * KIB, MIB);
    assert_in_range(parcels_settle_at(100000, 1000, 2 * SECOND), 16 * KIB, 64 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rate_is_kept_and_shared_evenly_whatever_the_parcels),
        cmocka_unit_test(streams_are_added_while_there_is_a_backlog_and_they_help),
        cmocka_unit_test(a_path_that_sags_gets_its_streams_soon),
        cmocka_unit_test(one_unlucky_trial_does_not_hold_cubic_back),
        cmocka_unit_test(loss_puts_a_trial_off_but_not_for_ever),
        cmocka_unit_test(a_crowd_gets_streams_only_where_they_add_to_the_total),
        cmocka_unit_test(parcels_shrink_for_a_slow_path_but_not_for_a_crowd),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
