#include "product/part.h"
#include "product/selector.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

enum { IDS = 4000 };

static unsigned part_of(const char *id, unsigned of)
{
    unsigned found = 0;
    for (unsigned number = 1; number <= of; number++) {
        if (!part_has((feed_part){number, of}, id))
            continue;
        assert_int_equal(found, 0);
        found = number;
    }
    assert_int_not_equal(found, 0);
    return found;
}

static void shares_are_even_and_ids_move_only_to_a_new_part(void **state)
{
    (void)state;
    for (unsigned of = 2; of <= 9; of++) {
        unsigned counts[10] = {0};
        for (int i = 0; i < IDS; i++) {
            char id[32];
            snprintf(id, sizeof id, "night/%06d.fits", i);
            unsigned number = part_of(id, of);
            counts[number]++;
            assert_true(number == of || number == part_of(id, of - 1));
        }
        for (unsigned number = 1; number <= of; number++)
            assert_in_range(counts[number], IDS / of * 85 / 100, IDS / of * 115 / 100);
    }
}

/* Holds and archives of different releases rely on these. */
static void the_hash_is_fixed(void **state)
{
    (void)state;
    assert_int_equal(part_of("a", 256), 15);
    assert_int_equal(part_of("night/000001.fits", 256), 118);
    assert_int_equal(part_of("night/000001.fits", 4), 4);
}

static void only_a_part_is_read_as_one(void **state)
{
    (void)state;
    feed_part share;
    assert_int_equal(part_parse("2/256", &share, NULL), PQ_OK);
    assert_true(share.number == 2 && share.of == 256);
    const char *wrong[] = {"",     "2",    "0/4", "5/4", "1/0", "1/257",
                           "-1/4", "1/4x", "1/",  "/4",  "1 /4"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_int_equal(part_parse(wrong[i], &share, NULL), PQ_INVALID);
}

static void a_stored_selection_keeps_its_part(void **state)
{
    (void)state;
    selector *made = NULL, *read;
    assert_int_equal(selector_add(&made, "EXP", "%1/2", NULL, 0, NULL), PQ_OK);
    assert_int_equal(selector_part(made).of, 0);
    assert_int_equal(selector_divide(made, (feed_part){3, 7}, NULL), PQ_OK);
    assert_int_equal(selector_parse(selector_text(made), &read, NULL), PQ_OK);
    assert_true(selector_part(read).number == 3 && selector_part(read).of == 7);
    selector_free(made);
    selector_free(read);
}

static void untaken_parts_are_named_once_for_each_feed(void **state)
{
    (void)state;
    const part_taker takers[] = {{{1, 4}, 7}, {{3, 4}, 7}, {{1, 1}, 7}, {{2, 4}, 8}, {{0, 0}, 7}};
    const char *expected[] = {"parts 2/4, 4/4", NULL, NULL, "parts 1/4, 3/4, 4/4", NULL};
    for (size_t i = 0; i < 5; i++) {
        char *text = parts_untaken(takers, 5, i);
        assert_string_equal(text ? text : "none", expected[i] ? expected[i] : "none");
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_are_even_and_ids_move_only_to_a_new_part),
        cmocka_unit_test(the_hash_is_fixed),
        cmocka_unit_test(only_a_part_is_read_as_one),
        cmocka_unit_test(a_stored_selection_keeps_its_part),
        cmocka_unit_test(untaken_parts_are_named_once_for_each_feed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
