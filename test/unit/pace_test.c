/* How a sender paces itself: shared rates, and the search for the right number of streams. */
#include "base/bytes.h"
#include "base/clock.h"
#include "usw/growth.h"
#include "usw/pacer.h"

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

/* The number of streams in use most of the time, on a path that `enough` of them fill. */
static unsigned settles_on(unsigned enough, int64_t rtt, bool backlog)
{
    usw_growth growth = usw_growth_start(0);
    usw_growth_input input = {.rtt = rtt, .path_bound = backlog};
    unsigned uses[33] = {0}, commonest = 1;
    for (input.now = SECOND; input.now < 5 * MINUTE; input.now += 10 * MILLISECOND) {
        input.joined = MAX(input.joined, growth.streams);
        input.delivered += 100000 * MIN(growth.streams, enough);
        usw_growth_update(&growth, &input);
        if (++uses[growth.streams] > uses[commonest])
            commonest = growth.streams;
    }
    return commonest;
}

static void streams_are_added_while_there_is_a_backlog_and_they_help(void **state)
{
    (void)state;
    assert_int_equal(settles_on(1, MILLISECOND, true), 1);
    assert_int_equal(settles_on(4, MILLISECOND, true), 4);
    assert_int_equal(settles_on(16, 100 * MILLISECOND, true), 16);
    assert_int_equal(settles_on(100, 30 * MILLISECOND, true), 32);
    assert_int_equal(settles_on(16, 100 * MILLISECOND, false), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rate_is_kept_and_shared_evenly_whatever_the_parcels),
        cmocka_unit_test(streams_are_added_while_there_is_a_backlog_and_they_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
