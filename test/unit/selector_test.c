/* Patterns, and selections made of them and of feeds. */
#include "base/bytes.h"
#include "base/feed.h"
#include "base/pattern.h"
#include "base/selector.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static bool selects(const selector *selection, const char *feed, const char *id)
{
    return selector_matches(selection, &(pq_info){.feed = feed, .id = id});
}

static void patterns_match_bytes_anywhere(void **state)
{
    (void)state;
    pattern *compiled;
    assert_int_equal(pattern_compile("f.\\.FITS$", PATTERN_ANY_CASE, &compiled, NULL), PQ_OK);
    assert_true(pattern_matches(compiled, "night/caf\xe9.fits"));
    assert_false(pattern_matches(compiled, "f1.fits.tmp"));
    pattern_free(compiled);
    pq_error error;
    assert_int_equal(pattern_compile("a(b", 0, &compiled, &error), PQ_INVALID);
    assert_non_null(strstr(error.message, "a(b"));
}

static pq_status try_as_peer(const char *text)
{
    pattern *compiled;
    pq_status status = pattern_compile(text, PATTERN_UNTRUSTED, &compiled, NULL);
    pattern_free(compiled);
    return status;
}

static void a_peer_may_send_ordinary_patterns_but_not_costly_ones(void **state)
{
    (void)state;
    assert_int_equal(try_as_peer("^(SA|SP)[A-Z]{2}[0-9]{2} .... ([0-3][0-9])(.*)$"), PQ_OK);
    assert_int_equal(try_as_peer("[\\1{][]*[:alpha:]]+"), PQ_OK);
    assert_int_equal(try_as_peer("^(.*)?/([a-z]*)?$"), PQ_OK);
    const char *const costly[] = {"(a)\\1",
                                  "(a{100}){100}",
                                  "(a*)*",
                                  "(|a|)b",
                                  "(a?){20}",
                                  "a{99999999999999999999}",
                                  "((((((((((((((((((a))))))))))))))))))"};
    for (size_t i = 0; i < COUNT_OF(costly); i++)
        if (try_as_peer(costly[i]) != PQ_INVALID)
            fail_msg("%s was accepted", costly[i]);
    char long_one[PATTERN_UNTRUSTED_BYTES + 2] = "";
    memset(long_one, 'a', PATTERN_UNTRUSTED_BYTES);
    assert_int_equal(try_as_peer(long_one), PQ_OK);
    long_one[PATTERN_UNTRUSTED_BYTES] = 'a';
    assert_int_equal(try_as_peer(long_one), PQ_INVALID);
}

static void a_sites_own_patterns_are_refused_only_if_they_would_stall_it(void **state)
{
    (void)state;
    pattern *compiled;
    assert_int_equal(pattern_compile("(a)\\1(.*)*(|a|)(a{100}){100}", 0, &compiled, NULL), PQ_OK);
    pattern_free(compiled);
    const char *const stalling[] = {"a++++++++++++++++++++++++++++++", "((a{999}){999}){999}",
                                    "(((a*)*){9}){9}"};
    for (size_t i = 0; i < COUNT_OF(stalling); i++)
        assert_int_equal(pattern_compile(stalling[i], 0, &compiled, NULL), PQ_INVALID);
}

static void every_clause_must_hold_and_the_text_reads_back(void **state)
{
    (void)state;
    selector *made = NULL, *copy;
    assert_true(selects(made, "any.thing", "x"));
    assert_int_equal(selector_add(&made, "ska.*", "\\.fits$", "^3:-", 0, NULL), PQ_OK);
    assert_int_equal(selector_add(&made, "ska.low.*", NULL, NULL, 0, NULL), PQ_OK);
    assert_int_equal(selector_add(&made, "ska.mid.*", "(", NULL, 0, NULL), PQ_INVALID);
    assert_int_equal(selector_parse(selector_text(made), &copy, NULL), PQ_OK);
    selector *both[] = {made, copy};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        assert_true(selects(both[i], "ska.low.vis", "a.fits"));
        assert_false(selects(both[i], "ska.mid.vis", "a.fits"));
        assert_false(selects(both[i], "ska.low.vis", "a.png"));
        assert_false(selects(both[i], "ska.low.vis", "3:-a.fits"));
        selector_free(both[i]);
    }
    assert_int_equal(selector_parse("99:ANY--", &copy, NULL), PQ_DAMAGED);
}

static void excluding_everything_selects_nothing(void **state)
{
    (void)state;
    selector *made = NULL;
    assert_int_equal(selector_add(&made, NULL, NULL, ".*", 0, NULL), PQ_OK);
    assert_false(selects(made, "a.b", "x"));
    selector_free(made);
}

static void a_gap_of_unknown_feeds_touches_every_reader(void **state)
{
    (void)state;
    selector *made = NULL;
    assert_int_equal(selector_add(&made, "ska.low.*", NULL, NULL, 0, NULL), PQ_OK);
    assert_true(selector_touches(made, &(pq_gap){.feeds = ""}));
    assert_true(selector_touches(made, &(pq_gap){.feeds = "ska.*"}));
    assert_false(selector_touches(made, &(pq_gap){.feeds = "HDS|ska.mid.*"}));
    selector_free(made);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_bytes_anywhere),
        cmocka_unit_test(a_peer_may_send_ordinary_patterns_but_not_costly_ones),
        cmocka_unit_test(a_sites_own_patterns_are_refused_only_if_they_would_stall_it),
        cmocka_unit_test(every_clause_must_hold_and_the_text_reads_back),
        cmocka_unit_test(excluding_everything_selects_nothing),
        cmocka_unit_test(a_gap_of_unknown_feeds_touches_every_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
