/* Feed expressions, of LDM's names and of dotted ones. */
#include "base/bytes.h"
#include "product/feed.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static feed_set parsed(const char *text)
{
    feed_set set;
    assert_int_equal(feed_set_parse(text, &set, NULL), PQ_OK);
    return set;
}

static bool selects(const char *expression, const char *feed)
{
    feed_set set = parsed(expression);
    feed_name name;
    assert_int_equal(feed_parse(feed, &name, NULL), PQ_OK);
    return feed_set_has(&set, &(pq_info){.feed = name.name, .feed_mask = name.mask});
}

static void operators_bind_as_in_ldm(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint32_t mask;
    } cases[] = {
        {"ids|DdPlus", 0xb},      {"HDS|WMO-HDS", 0xf},
        {"(HDS|WMO)-HDS", 0xb},   {"WMO-HDS-IDS", 0x3},
        {"WMO-(HDS-IDS)", 0xb},   {" PPS + DDS ", 0x3},
        {"~~GPS", 0x40000},       {"~ANY", 0},
        {"~EXP-WMO", 0xbffffff0}, {"604", 0x20000},
        {"FT30|ft0", 0x40000001}, {"NPORT|PROFS", 0x07c007c0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(parsed(cases[i].text).mask, cases[i].mask);
}

static void malformed_expressions_are_errors(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",     "WMO&HDS",  "WMO,HDS", "!WMO", "0x3",  "15",      "FT31",
        "FT01", "WMO--HDS", "(WMO",    "WMO)", "WMO|", "WMO HDS", "WMO-NOSUCH-HDS",
        "a..b", "a.*.b",    "*",       "a.b*", "()"};
    feed_set set;
    pq_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(feed_set_parse(cases[i], &set, &error), PQ_INVALID);
    feed_set_parse("NEXRAD22", &set, &error);
    assert_non_null(strstr(error.message, "did you mean NEXRAD2?"));
}

static void masks_print_by_their_widest_names(void **state)
{
    (void)state;
    assert_string_equal(feed_show_mask(0).text, "NONE");
    assert_string_equal(feed_show_mask(0xb).text, "IDS|DDPLUS");
    assert_string_equal(feed_show_mask(0x3f).text, "UNIDATA|SPARE");
    assert_string_equal(feed_show_mask(0x80000001).text, "PPS|0x80000000");
    for (uint32_t mask = 1; mask < 0x40000000; mask = mask * 3 + 1)
        assert_int_equal(parsed(feed_show_mask(mask).text).mask, mask);
}

static void one_shared_bit_is_a_match(void **state)
{
    (void)state;
    assert_true(selects("PPS", "IDS|DDPLUS"));
    assert_false(selects("HDS", "IDS|DDPLUS"));
}

static void dotted_names_mix_with_ldms(void **state)
{
    (void)state;
    assert_true(selects("ska.low.*", "SKA.Low"));
    assert_true(selects("ska.low.*|HDS", "ska.low.vis.raw"));
    assert_false(selects("ska.low.*", "ska.lower"));
    assert_false(selects("ska.low", "ska.low.vis"));
    assert_false(selects("ska.*-ska.low.*", "ska.low.vis"));
    assert_true(selects("ska.*-ska.low.*|ska.low.vis", "ska.low.vis"));
    assert_true(selects("ANY-NEXRAD2", "muser.raw"));
    assert_true(selects("~muser.raw", "EXP"));
    assert_false(selects("EXP", "muser.raw"));
}

static void sets_compare_by_what_they_select(void **state)
{
    (void)state;
    feed_set all = parsed("ska.*"), low = parsed("ska.low.*"), rest = parsed("ska.*-ska.low.*");
    assert_true(feed_set_covers(&all, &low));
    assert_false(feed_set_covers(&low, &all));
    assert_true(feed_sets_overlap(&all, &rest));
    assert_false(feed_sets_overlap(&low, &rest));
    feed_name name;
    assert_int_equal(feed_parse("ska.*", &name, NULL), PQ_INVALID);
    assert_int_equal(feed_parse("NONE", &name, NULL), PQ_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_bind_as_in_ldm),
        cmocka_unit_test(malformed_expressions_are_errors),
        cmocka_unit_test(masks_print_by_their_widest_names),
        cmocka_unit_test(one_shared_bit_is_a_match),
        cmocka_unit_test(dotted_names_mix_with_ldms),
        cmocka_unit_test(sets_compare_by_what_they_select),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
