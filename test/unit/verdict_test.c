/* The probe's verdict on paths whose figures are made up to have one known limit. */
#include "base/bytes.h"
#include "base/clock.h"
#include "relay/probe/verdict.h"
#include "relay/status/fields.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define MBIT 125000.0

/* One stream, four, and a paced one, on a clean 100 ms path. */
typedef struct path {
    link_probe_result trials[3];
} path;

static path path_of(double one_mbit, double four_mbit)
{
    tcp_figures clean = {
        .rtt_us = 101 * MILLISECOND,
        .min_rtt_us = 100 * MILLISECOND,
        .segments_sent = 20000,
        .busy_us = 4 * SECOND,
        .send_buffer = 4 * MIB,
        .congestion = "cubic",
    };
    return (path){{
        {.steady_rate = one_mbit * MBIT, .streams = 1, .paths = {clean}},
        {.steady_rate = four_mbit * MBIT, .streams = 4, .paths = {clean, clean, clean, clean}},
        {.steady_rate = one_mbit * MBIT / 2, .streams = 1, .paths = {clean}},
    }};
}

static void expect(const path *tried, const char *limit, const char *advice)
{
    json_t *verdict = verdict_of(tried->trials, COUNT_OF(tried->trials));
    char *remedy = json_dumps(json_object_get(verdict, "remedy"), 0);
    assert_string_equal(field_text(verdict, "limit"), limit);
    assert_non_null(strstr(remedy, advice));
    free(remedy);
    json_decref(verdict);
}

static void small_buffers_get_sizes_that_fit_the_path(void **state)
{
    (void)state;
    path tried = path_of(280, 2000);
    expect(&tried, "buffers", "net.ipv4.tcp_wmem=\\\"4096 16384 134217728\\\"");
    tried = path_of(20, 80);
    tried.trials[0].paths[0].receive_window_us = 3 * SECOND;
    expect(&tried, "buffers", "net.ipv4.tcp_rmem=\\\"4096 131072 67108864\\\"");
}

static void loss_is_told_from_reordering_and_from_a_policer(void **state)
{
    (void)state;
    path tried = path_of(60, 230);
    tcp_figures *one = tried.trials[0].paths, *paced = tried.trials[2].paths;
    one->segments_retransmitted = paced->segments_retransmitted = 20;
    expect(&tried, "loss", "tcp_allowed_congestion_control");
    one->spurious_retransmissions = paced->spurious_retransmissions = 20;
    one->reorderings = 200;
    expect(&tried, "flow_cap", "reorders");
    one->spurious_retransmissions = 0;
    expect(&tried, "flow_cap", "shaper");
    paced->segments_sent = 500; /* too few to show that the path is clean */
    expect(&tried, "loss", "loss is 0.1%");
}

static void a_packet_that_overtakes_does_not_shorten_the_round_trip(void **state)
{
    (void)state;
    path tried = path_of(60, 230);
    tried.trials[0].paths[0].reorderings = 200;
    tried.trials[0].paths[0].min_rtt_us = 50 * MILLISECOND;
    json_t *verdict = verdict_of(tried.trials, COUNT_OF(tried.trials));
    assert_int_equal(field_number(verdict, "rtt_ms"), 101);
    json_decref(verdict);

    tried = path_of(3000, 9000); /* a busy host reorders its own loopback */
    tried.trials[0].paths[0].reorderings = 200;
    tried.trials[0].paths[0].min_rtt_us = 5;
    expect(&tried, "cpu", "no network");
}

static void a_limit_that_streams_share_is_the_link_or_cpu_or_rate(void **state)
{
    (void)state;
    path tried = path_of(95, 96);
    tried.trials[0].paths[0].segments_retransmitted = 500;
    expect(&tried, "link", "faster link");
    tried.trials[0].receiver_cpu = 0.95;
    expect(&tried, "cpu", "this host");
    tried.trials[0].rate_limit = (uint64_t)(100 * MBIT);
    expect(&tried, "rate", "rate=");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_buffers_get_sizes_that_fit_the_path),
        cmocka_unit_test(loss_is_told_from_reordering_and_from_a_policer),
        cmocka_unit_test(a_packet_that_overtakes_does_not_shorten_the_round_trip),
        cmocka_unit_test(a_limit_that_streams_share_is_the_link_or_cpu_or_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
