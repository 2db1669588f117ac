/* What a rule makes of a product: expansion, splitting, options, and ids that stay text. */
#include "relay/rules/plan.h"

#include "base/alloc.h"
#include "base/units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const char *created;
static bool ldm_words;
static unsigned options;

static int reset(void **state)
{
    (void)state;
    created = "2024-06-15T07:08:09Z";
    ldm_words = false;
    return 0;
}

/* The path, or the command's words with | between them, or "refused". */
static const char *planned(const char *pattern, const char *action, const char *id)
{
    static char shown_plan[1024];
    char *text = must_format("ANY\t%s\t%s", pattern, action), *end = shown_plan;
    rule *entry = rule_parse(text, "rules", 1, &(findings){0});
    pq_info info = {.id = id, .number = 42};
    assert_int_equal(parse_time(created, 0, &info.created, NULL), PQ_OK);
    assert_non_null(entry);
    assert_true(rule_matches(entry, id));
    plan made = {0};
    plan_match(&made, entry, &info, ldm_words);
    options = made.options;
    if (made.refusal || made.path)
        stpcpy(end, made.refusal ? "refused" : made.path);
    for (char *const *word = made.command; !made.refusal && word && *word; word++)
        end = stpcpy(stpcpy(end, word == made.command ? "" : "|"), *word);
    plan_free(&made);
    rule_free(entry);
    free(text);
    return shown_plan;
}

#define expect(pattern, action, id, result)                                                        \
    assert_string_equal(planned(pattern, action, id), result)

static void back_references(void **state)
{
    (void)state;
    expect("(b)(x)?(c)", "FILE\t&_\\0_\\1\\2\\3_\\7_\\10", "abcd", "bc_bc_bc__b0");
    expect("(.)(.)(.)(.)(.)(.)(.)(.)(.)(.)(.)", "FILE\t\\(11)\\(1)", "abcdefghijk", "ka");
    expect("a", "EXEC\tp \\& \\\\1 \\n", "a", "p|&|\\1|\\n");
    expect(".*([0-9])x", "FILE\tn\\1", "a7xb8x", "n7");
    expect("^.*([0-9])x", "FILE\tn\\1", "a7xb8x", "n8");
}

static void times_are_the_products_own_in_utc(void **state)
{
    (void)state;
    setenv("TZ", "JST-9", 1);
    expect("a", "FILE\t%Y%m%d/%H%M%S_%j_%b_%Z_%s_100%%_(seq)_(SEQ)", "a",
           "20240615/070809_167_Jun_GMT_1718435289_100%_42_(SEQ)");
    created = "2024-06-05T00:00:00Z";
    expect("a", "EXEC\tp day%e", "a", "p|day|5");
}

static void a_day_is_at_most_one_ahead_of_creation(void **state)
{
    (void)state;
    const char *date = "FILE\t(\\1:yyyy)-(\\1:mm)-(\\1:dd)";
    expect("(..)", date, "16", "2024-06-16");
    expect("(..)", date, "17", "2024-05-17");
    expect("(..)", date, "00", "2024-06-15");
    expect("(..)", "FILE\t(\\1:YY)(\\1:mmm)(\\1:ddd)(\\1:hh)", "01", "24jun15307");
    expect("a", "FILE\tx(45:MM)(01:what)(1:mm)", "a", "xmm(1:mm)");
    created = "2023-12-31T00:00:00Z";
    expect("(..)", date, "01", "2024-01-01");
    created = "2025-01-01T23:59:00Z";
    expect("(..)", date, "31", "2024-12-31");
    created = "2025-07-09T00:00:00Z";
    expect("(..)", date, "31", "2025-07-01");
}

static void words_split_last(void **state)
{
    (void)state;
    expect("a(z?)", "EXEC\tp x\"y  z\"w \"\" \\1 'u v' $HOME", "a", "p|x|y  z|w|'u|v'|$HOME");
    expect("a", "FILE\tfirst # second", "a", "second");
    expect("(.+)", "EXEC\tp \\1", "x y", "p|x y");
    ldm_words = true;
    expect("(.+)", "EXEC\tp \\1 \"\\1\"", "x y", "p|x|y|x y");
    expect("(.+)", "FILE\tout/\\1", "x y", "out/x y");
}

static void options_go_by_two_letters(void **state)
{
    (void)state;
    expect("a", "FILE\t-ovid -stuff -CLOSE -nodata -close", "a", "-close");
    assert_int_equal(options, OPTION_OVERWRITE | OPTION_STRIP);
    expect("a", "SPIPE\t-strip -close p -flush", "a", "p|-flush");
    assert_int_equal(options, OPTION_CLOSE);
    expect("a", "EXEC\t-wa p", "a", "-wa|p");
    expect("a", "EXEC\t-wait p", "a", "p");
    assert_int_equal(options, OPTION_WAIT);
}

static void an_id_is_never_expanded_or_an_option(void **state)
{
    (void)state;
    expect("(.+)", "EXEC\tp \\1", "%Y (01:mm) (seq) \"&\\1", "p|%Y (01:mm) (seq) \"&\\1");
    expect("(.+)", "FILE\tx%\\1", "Y", "x%Y");
    expect("(.+)", "FILE\t\\1 out", "-overwrite", "out");
    assert_int_equal(options, 0);
    expect("(.+)", "PIPE\t\\1 p", "-close", "refused");
    expect("(.+)", "EXEC\t\\1", "reboot", "refused");
}

static void an_id_cannot_leave_the_folder(void **state)
{
    (void)state;
    expect("(.+)", "FILE\tout/\\1", "../x", "refused");
    expect("(.+)", "FILE\tout/\\1", "a/../../x", "refused");
    expect("(.+)", "FILE\tout/.\\1/x", ".", "refused");
    expect("(.)(.)", "FILE\tout/\\1\\2/x", "..", "refused");
    expect("a(z?)", "FILE\tout/.\\1./x", "a", "refused");
    expect("(.+)", "FILE\t\\1", "/etc/x", "etc/x");
    expect("a(z?)", "FILE\t\\1/etc/x", "a", "etc/x");
    expect("(.+)", "EXEC\tp --to=\\1", "../x", "refused");
    expect("(.+)", "FILE\t../out/\\1", "a..b/...", "../out/a..b/...");
}

static void an_id_cannot_reach_a_shell(void **state)
{
    (void)state;
    const char *script = "EXEC\t/bin/sh -ec \"echo \\1\"";
    expect("(.+)", script, "plain_1.txt", "/bin/sh|-ec|echo plain_1.txt");
    for (const char *syntax = ";|&$`'\"\\<>()*?~#! \n"; *syntax; syntax++)
        expect("(.+)", script, ((char[]){'a', *syntax, 'b', '\0'}), "refused");
    expect("(.+)", "PIPE\tenv A=1 bash -c \"cat > \\1\"", "a;b", "refused");
    expect("(.+)", "EXEC\tsh -c \"echo $1\" sh \\1", "a;b", "sh|-c|echo $1|sh|a;b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(back_references, reset),
        cmocka_unit_test_setup(times_are_the_products_own_in_utc, reset),
        cmocka_unit_test_setup(a_day_is_at_most_one_ahead_of_creation, reset),
        cmocka_unit_test_setup(words_split_last, reset),
        cmocka_unit_test_setup(options_go_by_two_letters, reset),
        cmocka_unit_test_setup(an_id_is_never_expanded_or_an_option, reset),
        cmocka_unit_test_setup(an_id_cannot_leave_the_folder, reset),
        cmocka_unit_test_setup(an_id_cannot_reach_a_shell, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
