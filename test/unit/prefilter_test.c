/* Patterns mean what regexec() takes them to mean, and the prefilter never changes a result: seeded
 * random patterns and ids. */
#include "base/bytes.h"
#include "product/pattern.h"
#include "product/pattern/cost.h"
#include "product/pattern/pcre.h"
#include "relay/rules/match/prefilter.h"

#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ROUNDS = 60, PATTERNS = 70, IDS = 200, TEXT_MAX = 4096 };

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
                                        "\\W",
                                        "\\s",
                                        "\\S",
                                        "\\b",
                                        "\\B",
                                        "\\d",
                                        "]",
                                        "}",
                                        "[[:digit:]b]",
                                        "[[.a.]]",
                                        "[\\]",
                                        "\\1",
                                        "\xc3",
                                        "\\<",
                                        "\\>",
                                        "\\`",
                                        "\\'",
                                        "()",
                                        "[[=b=]-]",
                                        "A",
                                        "[^B]",
                                        "[[:upper:]]",
                                        "(a|b)",
                                        "(ab|c)",
                                        "(a|ab)",
                                        "(.b|[bc]|a.)",
                                        "(1|bc|-)",
                                        "(ab|.c)",
                                        "(a*)"};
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
    static const char *const pieces[] = {"a", "b", "c", "ab", "bc", "abcabcabc", " ", "-", "1", ".",
                                         "]", "}", "d", "\\", "\n", "\xc3",      "A", "B", "_"};
    for (int count = 1 + rand_r(seed) % 6; count > 0; count--)
        end = stpcpy(end, PICK(seed, pieces));
}

typedef struct trial {
    char texts[PATTERNS][TEXT_MAX];
    regex_t regexes[PATTERNS];
    size_t matches, misses, ruled_out;
} trial;

static bool has_anchor(const pattern_node *node)
{
    for (const pattern_node *child = node->child; child; child = child->next)
        if (has_anchor(child))
            return true;
    return node->kind == NODE_ANCHOR;
}

/* glibc loses an anchor when it writes out a repeat, and its stack for a reference in one. */
static bool upsets_glibc(const pattern_node *node, bool refers_back)
{
    for (const pattern_node *child = node->child; child; child = child->next)
        if (upsets_glibc(child, refers_back))
            return true;
    return node->kind == NODE_REPEAT && (refers_back || has_anchor(node));
}

static pattern_tree *draw_pattern(char *text, regex_t *regex, int regex_flags, unsigned *seed)
{
    for (;;) {
        const char *fault;
        size_t atoms;
        add_pattern(text, seed, 0);
        pattern_tree *tree = pattern_parse(text, false, &fault);
        if (tree && !pattern_objection(tree, &atoms) &&
            !upsets_glibc(tree->nodes, tree->refers_back) &&
            regcomp(regex, text, REG_EXTENDED | regex_flags) == 0)
            return tree;
        free(tree);
    }
}

/* Unlike POSIX, glibc lets ^ and $ match beside a newline that lies within the match. */
static void make_id_for(const char *text, char *id, unsigned *seed)
{
    do
        make_id(id, seed);
    while (strchr(id, '\n') && strpbrk(text, "^$"));
}

static void try_id(trial *t, prefilter *filter, const char *id)
{
    const uint32_t *candidates;
    size_t count = prefilter_run(filter, id, &candidates), next = 0;
    for (uint32_t i = 0; i < PATTERNS; i++) {
        bool candidate = next < count && candidates[next] == i;
        bool matches = regexec(&t->regexes[i], id, 0, NULL, 0) == 0;
        if (matches && !candidate && !(strchr(id, '\n') && strchr(t->texts[i], '^')))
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
            pattern_tree *tree = draw_pattern(t.texts[i], &t.regexes[i], 0, &seed);
            survey surveyed = survey_pattern(tree);
            free(tree);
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

static void a_peers_pattern_selects_what_regexec_does(void **state)
{
    (void)state;
    size_t verdicts[2] = {0};
    for (unsigned round = 0, seed = 2; round < ROUNDS * PATTERNS * 2; round++) {
        char text[TEXT_MAX], id[TEXT_MAX];
        regex_t regex;
        bool any_case = round % 4 == 0;
        free(draw_pattern(text, &regex, any_case ? REG_ICASE : 0, &seed));
        pattern *compiled = NULL;
        /* glibc's \d matches nothing when it ignores case. */
        bool fair = !strstr(text, "\\1") && !(any_case && strstr(text, "\\d"));
        unsigned flags = PATTERN_UNTRUSTED | (any_case ? PATTERN_ANY_CASE : 0);
        assert_true(!fair || pattern_compile(text, flags, &compiled, NULL) == PQ_OK);
        for (size_t i = 0; fair && i < IDS / 8; i++) {
            make_id_for(text, id, &seed);
            bool matches = regexec(&regex, id, 0, NULL, 0) == 0;
            if (pattern_judge(compiled, id) != (matches ? PATTERN_YES : PATTERN_NO))
                fail_msg("\"%s\" on \"%s\" is not as regexec() has it", text, id);
            verdicts[matches]++;
        }
        pattern_free(compiled);
        regfree(&regex);
    }
    assert_true(verdicts[false] > 10000 && verdicts[true] > 10000);
}

static void groups_are_those_of_regexec(void **state)
{
    (void)state;
    size_t captured = 0;
    for (unsigned round = 0, seed = 3; round < ROUNDS * PATTERNS * 4; round++) {
        char text[TEXT_MAX], id[TEXT_MAX];
        regex_t regex;
        pattern_tree *tree = draw_pattern(text, &regex, 0, &seed);
        pattern *compiled = NULL;
        if (pattern_captures_alike(tree))
            assert_int_equal(pattern_compile(text, PATTERN_CAPTURES, &compiled, NULL), PQ_OK);
        for (size_t i = 0, count = regex.re_nsub + 1; compiled && i < IDS / 4; i++) {
            regmatch_t wanted[TEXT_MAX], got[TEXT_MAX];
            make_id_for(text, id, &seed);
            bool matches = regexec(&regex, id, count, wanted, 0) == 0;
            if (matches != pattern_capture(compiled, id, count, got) ||
                (matches && memcmp(wanted, got, count * sizeof *got) != 0))
                fail_msg("\"%s\" on \"%s\" is not as regexec() has it", text, id);
            captured += matches && regex.re_nsub;
        }
        pattern_free(compiled);
        free(tree);
        regfree(&regex);
    }
    assert_true(captured > 1000);
}

static void the_syntax_is_that_of_regcomp(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        "a", "z",   "[",   "[",         "]",     "]",     "^",      "$",     "-", "-",
        "(", ")",   "|",   "*",         "+",     "?",     "{",      "}",     "2", "3",
        ",", "\\b", "\\(", "[:alpha:]", "[:x:]", "[.a.]", "[.ab.]", "[=a=]", ":", "."};
    size_t valid = 0;
    for (unsigned round = 0, seed = 4; round < ROUNDS * 1000; round++) {
        char text[TEXT_MAX], *end = text;
        for (int count = 1 + rand_r(&seed) % 7; count > 0; count--)
            end = stpcpy(end, PICK(&seed, pieces));
        const char *fault;
        regex_t regex;
        pattern_tree *tree = pattern_parse(text, false, &fault);
        if (!tree && strstr(fault, "too complex"))
            continue;
        if (!tree != (regcomp(&regex, text, REG_EXTENDED) != 0))
            fail_msg("\"%s\" is not as regcomp() has it", text);
        if (tree)
            regfree(&regex);
        valid += tree != NULL;
        free(tree);
    }
    assert_in_range(valid, ROUNDS * 100, ROUNDS * 900);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_matching_pattern_is_left_out),
        cmocka_unit_test(a_peers_pattern_selects_what_regexec_does),
        cmocka_unit_test(groups_are_those_of_regexec),
        cmocka_unit_test(the_syntax_is_that_of_regcomp),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
