/* Quantities and times, as typed and as shown. */
#include "base/bytes.h"
#include "base/clock.h"
#include "base/units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define MARCH_FIRST (INT64_C(1709251200) * SECOND) /* 2024-03-01T00:00:00Z */

typedef pq_status parser(const char *text, uint64_t *value, pq_error *error);

static uint64_t parsed(parser *parse, const char *text)
{
    uint64_t value = 0;
    assert_int_equal(parse(text, &value, NULL), PQ_OK);
    return value;
}

/* `texts` are separated by commas. The message must quote each. */
static void refuses(parser *parse, const char *texts)
{
    char copy[256], *rest = copy;
    snprintf(copy, sizeof copy, "%s", texts);
    for (const char *text; (text = strsep(&rest, ","));) {
        pq_error error;
        if (parse(text, &(uint64_t){0}, &error) != PQ_INVALID)
            fail_msg("\"%s\" was accepted", text);
        assert_non_null(strstr(error.message, text));
    }
}

static pq_status as_duration(const char *text, uint64_t *value, pq_error *error)
{
    return parse_duration(text, (int64_t *)value, error);
}

static pq_status as_time(const char *text, uint64_t *value, pq_error *error)
{
    return parse_time(text, MARCH_FIRST, (int64_t *)value, error);
}

static void counts_and_sizes(void **state)
{
    (void)state;
    assert_int_equal(parsed(parse_count, "18446744073709551615"), UINT64_MAX);
    refuses(parse_count, ",-1,+1, 1,1.0,0x10,18446744073709551616");
    assert_int_equal(parsed(parse_size, "100"), 100);
    assert_int_equal(parsed(parse_size, "16m"), 16 * MIB);
    assert_int_equal(parsed(parse_size, "1.5G"), 1536 * MIB);
    assert_int_equal(parsed(parse_size, "2TiB"), 2048 * GIB);
    refuses(parse_size, ",M,.,-1M,1e3,0x10,1.2.3K,5X,16MM,99999999T,inf");
}

static void durations_need_a_unit(void **state)
{
    (void)state;
    assert_int_equal(parsed(as_duration, "0"), 0);
    assert_int_equal(parsed(as_duration, "500ms"), SECOND / 2);
    assert_int_equal(parsed(as_duration, "1.5H"), 90 * MINUTE);
    assert_int_equal(parsed(as_duration, "2d"), 48 * HOUR);
    refuses(as_duration, ",30,-1s,1w,1h30m,999999999999d");
}

static void rates_are_decimal_and_say_bits_or_bytes(void **state)
{
    (void)state;
    assert_int_equal(parsed(parse_rate, "500Mbit"), 62500000);
    assert_int_equal(parsed(parse_rate, "60MB"), 60000000);
    refuses(parse_rate, ",500,500M,500Mb,0MB,1bit");
}

static void times_are_utc_unless_they_say(void **state)
{
    (void)state;
    assert_int_equal(parsed(as_time, "2024-03-01"), MARCH_FIRST);
    assert_int_equal(parsed(as_time, "2024-03-01 00:10"), MARCH_FIRST + 10 * MINUTE);
    assert_int_equal(parsed(as_time, "20240301T000001Z"), MARCH_FIRST + SECOND);
    assert_int_equal(parsed(as_time, "2024-02-29T23:59:59.75Z"), MARCH_FIRST - SECOND / 4);
    assert_int_equal(parsed(as_time, "2024-03-01T05:30:00+05:30"), MARCH_FIRST);
    assert_int_equal(parsed(as_time, "now"), MARCH_FIRST);
    assert_int_equal(parsed(as_time, "2h"), MARCH_FIRST - 2 * HOUR);
    refuses(as_time, ",yesterday,24-03-01,2023-02-29,2024-13-01,2024-03-01T25:00,2024-03-01x");
}

static void a_time_that_is_shown_reads_back(void **state)
{
    (void)state;
    assert_string_equal(show_time(MARCH_FIRST + SECOND - 1).text, "2024-03-01T00:00:00Z");
    assert_string_equal(show_exact_time(-1).text, "1969-12-31T23:59:59.999999Z");
    for (int64_t time = -DAY; time < 2 * MARCH_FIRST; time += 37 * DAY + 1234567891)
        assert_int_equal(parsed(as_time, show_exact_time(time).text), time);
}

static void figures_are_shown_to_three_digits(void **state)
{
    (void)state;
    assert_string_equal(show_count(999).text, "999");
    assert_string_equal(show_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(show_size(999).text, "999 B");
    assert_string_equal(show_size(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(show_rate(120e6).text, "120 MB/s");
    assert_string_equal(show_rate(999.9e3).text, "1.0 MB/s");
    assert_string_equal(show_duration(0).text, "0 s");
    assert_string_equal(show_duration(300).text, "0.3 ms");
    assert_string_equal(show_duration(90 * SECOND).text, "90 s");
    assert_string_equal(show_duration(40 * MINUTE).text, "40 min");
    assert_string_equal(show_duration(3 * HOUR).text, "3 h");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_and_sizes),
        cmocka_unit_test(durations_need_a_unit),
        cmocka_unit_test(rates_are_decimal_and_say_bits_or_bytes),
        cmocka_unit_test(times_are_utc_unless_they_say),
        cmocka_unit_test(a_time_that_is_shown_reads_back),
        cmocka_unit_test(figures_are_shown_to_three_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
