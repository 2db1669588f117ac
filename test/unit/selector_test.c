/* Patterns, and selections made of them and of feeds. */
#include "base/bytes.h"
#include "product/feed.h"
#include "product/pattern.h"
#include "product/selector.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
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
    const char *const costly[] = {"(a)\\1", "(a{100}){100}", "(a?){20}{20}",
                                  "a{99999999999999999999}"};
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

static pattern_verdict judge(const char *text, unsigned flags, const char *id)
{
    pattern *compiled;
    assert_int_equal(pattern_compile(text, flags, &compiled, NULL), PQ_OK);
    pattern_verdict verdict = pattern_judge(compiled, id);
    pattern_free(compiled);
    return verdict;
}

/* Each would take a backtracking matcher from seconds to years. */
static void ordinary_patterns_are_decided_on_the_longest_ids(void **state)
{
    (void)state;
    /* PCRE2 would look for a plain "c" first, and answer at once. */
    static const char *const texts[] = {"[ab]*a[ab]{40}[c-e]",    ".*a.*b.*a.*b.*[c-e]$",
                                        "^(a|b|ab|ba)+[c-e]",     "(a+b*)+[c-e]\\>",
                                        "\\<[ab]+a[ab]{2,}[c-e]", "(a|b)*[c-e]"};
    char id[PQ_ID_MAX + 1] = "";
    for (unsigned i = 0, seed = 1; i < PQ_ID_MAX; i++)
        id[i] = "ab"[rand_r(&seed) % 2];
    id[PQ_ID_MAX - 42] = 'a';
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        id[PQ_ID_MAX - 1] = 'a';
        assert_int_equal(judge(texts[i], PATTERN_UNTRUSTED, id), PATTERN_NO);
        id[PQ_ID_MAX - 1] = 'c';
        assert_int_equal(judge(texts[i], PATTERN_UNTRUSTED, id), PATTERN_YES);
    }
}

static void a_long_list_of_names_is_decided_on_the_longest_id(void **state)
{
    (void)state;
    char text[PATTERN_UNTRUSTED_BYTES + 1], id[PQ_ID_MAX + 1] = "", *end = stpcpy(text, ".*(K");
    for (int station = 0; station < 200; station++)
        end += sprintf(end, "%03d%s", station, station < 199 ? "|K" : ").*");
    memset(id, 'K', PQ_ID_MAX);
    assert_int_equal(judge(text, PATTERN_UNTRUSTED, id), PATTERN_NO);
    memcpy(id + PQ_ID_MAX - 3, "199", sizeof "199");
    assert_int_equal(judge(text, PATTERN_UNTRUSTED, id), PATTERN_YES);
}

static void past_the_limit_only_a_peers_pattern_is_undecided(void **state)
{
    (void)state;
    const char *text = "(a|aa){200}b|c$";
    char id[1001] = "";
    memset(id, 'a', sizeof id - 1);
    assert_int_equal(judge(text, PATTERN_UNTRUSTED, id), PATTERN_UNDECIDED);
    assert_int_equal(judge(text, 0, id), PATTERN_NO);
    id[sizeof id - 2] = 'c';
    assert_int_equal(judge(text, PATTERN_UNTRUSTED, id), PATTERN_UNDECIDED);
    assert_int_equal(judge(text, 0, id), PATTERN_YES);
}

static void a_sites_own_pattern_may_refer_back_or_be_too_large_for_pcre2(void **state)
{
    (void)state;
    assert_int_equal(judge("^(a|b)\\1", 0, "bb"), PATTERN_YES);
    assert_int_equal(judge("^(a|b)\\1", 0, "ab"), PATTERN_NO);
    assert_int_equal(judge("([a-f][0-9]){3000}|x", 0, "x"), PATTERN_YES);
    assert_int_equal(judge("([a-f][0-9]){3000}|x", 0, "a1"), PATTERN_NO);
}

static void a_character_beyond_ascii_is_never_taken_apart_unremarked(void **state)
{
    (void)state;
    const char *const split[] = {"^[低高]频", "[^低]", "[а-я]+", "[a-é]", "频+", "é?", "\\é{2}"};
    for (size_t i = 0; i < COUNT_OF(split); i++) {
        pattern *compiled;
        pq_error error;
        assert_int_equal(pattern_compile(split[i], 0, &compiled, &error), PQ_INVALID);
        assert_non_null(strstr(error.message, "beyond ASCII"));
    }
    assert_int_equal(judge("^(低|高)(频)+\\.", 0, "低频频.fits"), PATTERN_YES);
    assert_int_equal(judge("^[\x80-\xff]+$", 0, "低频"), PATTERN_YES);
    assert_non_null(pattern_doubt("^.频"));
    assert_non_null(pattern_doubt("^[^/]{2}/频"));
    assert_null(pattern_doubt("^.+频[^/]*[0-9]\\.fits"));
    assert_null(pattern_doubt("^..x"));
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

static void one_alternative_must_hold_whole(void **state)
{
    (void)state;
    selector *made = NULL, *copy;
    assert_int_equal(selector_widen(&made, "a.x", "^x", NULL, NULL), PQ_OK);
    assert_int_equal(selector_widen(&made, "a.y", "^y", "2", NULL), PQ_OK);
    assert_string_equal(selector_text_after_first(made), "");
    assert_int_equal(selector_add(&made, "a.*", "s$", NULL, 0, NULL), PQ_OK);
    assert_string_equal(selector_text_after_first(made), "3:a.*2:s$-");
    assert_int_equal(selector_parse(selector_text(made), &copy, NULL), PQ_OK);
    selector *both[] = {made, copy};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        assert_true(selects(both[i], "a.x", "x2s") && selects(both[i], "a.y", "y1s"));
        assert_false(selects(both[i], "a.x", "y1s") || selects(both[i], "a.y", "x1s"));
        assert_false(selects(both[i], "a.y", "y2s") || selects(both[i], "a.x", "x1"));
        assert_true(selector_touches(both[i], &(pq_gap){.feeds = "a.x"}));
        assert_int_equal(selector_is_untrusted(both[i]), both[i] == copy);
        assert_false(selector_touches(both[i], &(pq_gap){.feeds = "a.z"}));
        selector_free(both[i]);
    }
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
        cmocka_unit_test(ordinary_patterns_are_decided_on_the_longest_ids),
        cmocka_unit_test(a_long_list_of_names_is_decided_on_the_longest_id),
        cmocka_unit_test(past_the_limit_only_a_peers_pattern_is_undecided),
        cmocka_unit_test(a_sites_own_pattern_may_refer_back_or_be_too_large_for_pcre2),
        cmocka_unit_test(a_character_beyond_ascii_is_never_taken_apart_unremarked),
        cmocka_unit_test(every_clause_must_hold_and_the_text_reads_back),
        cmocka_unit_test(one_alternative_must_hold_whole),
        cmocka_unit_test(excluding_everything_selects_nothing),
        cmocka_unit_test(a_gap_of_unknown_feeds_touches_every_reader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
