/* Showing any bytes as one line of text, and errors with their context. */
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void escapes(const char *text, size_t capacity, const char *expected)
{
    char escaped[64];
    assert_string_equal(text_escape(escaped, capacity, text), expected);
}

static void controls_and_broken_characters_are_escaped(void **state)
{
    (void)state;
    escapes("é 日本 \"100%\"", 64, "é 日本 \"100%\"");
    escapes("a\nb\tc\033[2J\x7f", 64, "a\\nb\\tc\\x1b[2J\\x7f");
    escapes("\xc2\x9b", 64, "\\xc2\\x9b");
    escapes("caf\xe9", 64, "caf\\xe9");
}

static void a_cut_never_splits_a_character_or_an_escape(void **state)
{
    (void)state;
    escapes("a日本", 7, "a日");
    escapes("a\001", 5, "a");
    escapes("a", 1, "");
}

static void only_well_formed_utf8_passes(void **state)
{
    (void)state;
    assert_true(text_is_utf8("") && text_is_utf8("\xf4\x8f\xbf\xbf"));
    assert_false(text_is_utf8("\xc0\xaf"));         /* overlong */
    assert_false(text_is_utf8("\xed\xa0\x80"));     /* a surrogate */
    assert_false(text_is_utf8("\xf4\x90\x80\x80")); /* past the last character */
    assert_false(text_is_utf8("\xe6\x97"));
}

static void hex_goes_both_ways(void **state)
{
    (void)state;
    char text[5];
    uint8_t bytes[2];
    assert_true(hex_decode(bytes, 2, "00Fa"));
    assert_string_equal(hex_encode(text, bytes, 2), "00fa");
    assert_string_equal(hex_encode(text, bytes, 0), "");
    assert_false(hex_decode(bytes, 2, "00f") || hex_decode(bytes, 2, "00fa0"));
    assert_false(hex_decode(bytes, 2, "00fg"));
}

static void distance_counts_a_swap_as_one_edit(void **state)
{
    (void)state;
    assert_int_equal(text_distance("nexrad2", "NEXRAD2"), 0);
    assert_int_equal(text_distance("NEXRD2", "NEXRAD2"), 1);
    assert_int_equal(text_distance("stauts", "status"), 1);
    assert_int_equal(text_distance("", "abc"), 3);
}

static void an_error_gains_context_and_keeps_errno(void **state)
{
    (void)state;
    pq_error error;
    errno = ENOSPC;
    assert_int_equal(error_system(&error, "cannot write %s", "x"), PQ_SYSTEM);
    assert_int_equal(errno, ENOSPC);
    error_prefix(&error, "store");
    assert_string_equal(error.message, "store: cannot write x: No space left on device");
    assert_int_equal(error.system_errno, ENOSPC);
    error_prefix(&error, "%5000s", "");
    assert_int_equal(strlen(error.message), sizeof error.message - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_and_broken_characters_are_escaped),
        cmocka_unit_test(a_cut_never_splits_a_character_or_an_escape),
        cmocka_unit_test(only_well_formed_utf8_passes),
        cmocka_unit_test(hex_goes_both_ways),
        cmocka_unit_test(distance_counts_a_swap_as_one_edit),
        cmocka_unit_test(an_error_gains_context_and_keeps_errno),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
