/* Neither the prefilter nor the straight matcher ever changes a result: seeded random patterns and
 * ids, against regexec(). */
#include "base/bytes.h"
#include "base/pattern.h"
#include "base/pattern_cost.h"
#include "relay/rules/prefilter.h"
#include "relay/rules/straight.h"

#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ROUNDS = 150, PATTERNS = 70, IDS = 200, TEXT_MAX = 4096 };

#define PICK(seed, list) (list)[(size_t)rand_r(seed) % COUNT_OF(list)]

static char *add_pattern(char *end, unsigned *seed, int depth)
{
    static const char *const atoms[] = {"a",
                                        "b",
                                        "c",
                                        "ab",
                                        "bc",
                                        "cab",
                                        " ",
                                        "-",
                                        "1",
                                        ".",
                                        "\\.",
                                        "[ab]",
                                        "[^a]",
                                        "[a-c]",
                                        "[]a]",
                                        "[a-]",
                                        "^",
                                        "$",
                                        "\\w",
                                        "\\b",
                                        "\\d",
                                        "]",
                                        "}",
                                        "[[:digit:]b]",
                                        "[[.a.]]",
                                        "[\\]",
                                        "\\1",
                                        "\xc3",
                                        "\\<",
                                        "\\`",
                                        "()",
                                        "[[=b=]-]",
                                        "abcabcabcabcabcabc",
                                        "(a|b)",
                                        "(ab|c)",
                                        "(a|ab)",
                                        "(.b|[bc]|a.)",
                                        "(1|bc|-)"};
    static const char *const repeats[] = {"",     "",      "",  "",  "",    "",    "",
                                          "",     "*",     "+", "?", "{2}", "{0}", "{1,}",
                                          "{,1}", "{0,2}", "",  "",  "{1}", "+?"};
    for (int pieces = 1 + rand_r(seed) % 3; pieces > 0; pieces--) {
        bool group = depth < 2 && rand_r(seed) % 4 == 0;
        const char *atom = group ? ")" : PICK(seed, atoms);
        if (group)
            end = add_pattern(stpcpy(end, "("), seed, depth + 1);
        end = stpcpy(stpcpy(end, atom), PICK(seed, repeats));
        if (rand_r(seed) % 6 == 0)
            end = stpcpy(end, "|");
    }
    return end;
}

static void make_id(char *end, unsigned *seed)
{
    static const char *const pieces[] = {"a", "b", "c", "ab", "bc", "abcabcabc", " ",  "-",
                                         "1", ".", "]", "}",  "d",  "\\",        "\n", "\xc3"};
    for (int count = 1 + rand_r(seed) % 6; count > 0; count--)
        end = stpcpy(end, PICK(seed, pieces));
}

typedef struct trial {
    char texts[PATTERNS][TEXT_MAX];
    regex_t regexes[PATTERNS];
    size_t matches, misses, ruled_out;
} trial;

/* Without `wild`, what regcomp() may take minutes over is left out. Back-references in repeats
 * always are: they can overflow regexec()'s stack. */
static void draw_pattern(char *text, regex_t *regex, unsigned *seed, bool wild)
{
    do
        add_pattern(text, seed, 0);
    while ((wild ? strstr(text, "\\1") && strpbrk(text, "*+{")
                 : pattern_objection(text, PATTERN_UNTRUSTED) != NULL) ||
           regcomp(regex, text, REG_EXTENDED) != 0);
}

static void try_id(trial *t, prefilter *filter, const char *id)
{
    const uint32_t *candidates;
    size_t count = prefilter_run(filter, id, &candidates), next = 0;
    for (uint32_t i = 0; i < PATTERNS; i++) {
        bool candidate = next < count && candidates[next] == i;
        bool matches = regexec(&t->regexes[i], id, 0, NULL, 0) == 0;
        if (matches && !candidate)
            fail_msg("\"%s\" matches \"%s\", but was left out", t->texts[i], id);
        next += candidate;
        t->matches += matches;
        t->misses += !matches;
        t->ruled_out += !candidate;
    }
    assert_int_equal(next, count);
}

static void no_matching_pattern_is_left_out(void **state)
{
    (void)state;
    static trial t;
    for (unsigned round = 0, seed = 1; round < ROUNDS; round++) {
        prefilter *filter = prefilter_new();
        for (size_t i = 0; i < PATTERNS; i++) {
            draw_pattern(t.texts[i], &t.regexes[i], &seed, true);
            survey surveyed = survey_pattern(t.texts[i]);
            prefilter_add(filter, &surveyed);
            free(surveyed.clauses);
        }
        prefilter_seal(filter);
        for (size_t i = 0; i < IDS; i++) {
            char id[TEXT_MAX];
            make_id(id, &seed);
            try_id(&t, filter, id);
        }
        for (size_t i = 0; i < PATTERNS; i++)
            regfree(&t.regexes[i]);
        prefilter_free(filter);
    }
    assert_true(t.matches > t.misses / 10);
    assert_true(t.ruled_out > t.misses / 2);
}

/* Returns whether it matched. */
static bool compare_straight(const char *text, const regex_t *regex, const straight *shortcut,
                             const char *id)
{
    regmatch_t wanted[TEXT_MAX], got[TEXT_MAX];
    size_t count = regex->re_nsub + 1;
    bool matches = regexec(regex, id, count, wanted, 0) == 0;
    if (matches != straight_match(shortcut, id, count, got) ||
        (matches && memcmp(wanted, got, count * sizeof *got) != 0))
        fail_msg("\"%s\" on \"%s\" is not as regexec() has it", text, id);
    return matches;
}

static void straight_patterns_capture_what_regexec_does(void **state)
{
    (void)state;
    size_t captured = 0;
    for (unsigned round = 0, seed = 2; round < ROUNDS * PATTERNS * 4; round++) {
        char text[TEXT_MAX], id[TEXT_MAX];
        regex_t regex;
        draw_pattern(text, &regex, &seed, false);
        straight *shortcut = straight_compile(text);
        for (size_t i = 0; shortcut && i < IDS / 4; i++) {
            make_id(id, &seed);
            captured += compare_straight(text, &regex, shortcut, id) && regex.re_nsub;
        }
        free(shortcut);
        regfree(&regex);
    }
    assert_true(captured > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_matching_pattern_is_left_out),
        cmocka_unit_test(straight_patterns_capture_what_regexec_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
