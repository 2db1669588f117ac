/* The board's rows: who gets which, and what becomes of them. */
#include "base/alloc.h"
#include "relay/worker/counters.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static int set_up(void **state)
{
    char folder[] = "/tmp/pqrelay-board-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    assert_int_equal(counters_create("queue", (counters **)state, NULL), PQ_OK);
    assert_int_equal(unlink("queue.board") | chdir("/") | rmdir(folder), 0);
    return 0;
}

static int tear_down(void **state)
{
    counters_close(*state);
    return 0;
}

/* One that is absent has a number of 0. */
static counter_entry entry_named(const counters *table, const char *name)
{
    size_t count;
    counter_entry *entries = counters_read(table, &count), found = {0};
    for (size_t i = 0; i < count; i++)
        if (!strcmp(entries[i].name, name))
            found = entries[i];
    free(entries);
    return found;
}

static counter_row *start_worker(counters *table, const char *name)
{
    counter_row *row = counters_claim(table, ROW_WORKER, name, NULL, true);
    row->pid = getpid();
    row_set_state(row, ROW_UP);
    return row;
}

static void links_go_down_and_retire_with_their_worker(void **state)
{
    counter_row *worker = start_worker(*state, "request a");
    counter_row *link = counters_claim(*state, ROW_LINK_IN, "b", "a", true);
    link->products = 7;
    row_set_state(link, ROW_UP);
    counters_worker_died(*state, getpid());
    assert_int_equal(entry_named(*state, "b").state, ROW_DOWN);
    assert_false(entry_named(*state, "request a").alive);
    assert_int_equal(counters_claim(*state, ROW_LINK_IN, "b", "a", true)->products, 7);

    counters_worker_retired(*state, worker);
    assert_int_equal(entry_named(*state, "b").number, 0);
    assert_int_equal(entry_named(*state, "request a").number, 0);
}

static void three_quick_deaths_are_failing(void **state)
{
    for (int deaths = 1; deaths <= 3; deaths++) {
        start_worker(*state, "exec x");
        counters_worker_died(*state, getpid());
        assert_int_equal(entry_named(*state, "exec x").failing, deaths == 3);
    }
}

static void a_full_table_reuses_only_visitors_that_left(void **state)
{
    counters_claim(*state, ROW_LINK_IN, "ours", "a", true);
    for (int i = 1; i < COUNTERS_ROWS; i++) {
        char *name = must_format("visitor %d", i);
        row_set_state(counters_claim(*state, ROW_LINK_OUT, name, "a", false), ROW_UP);
        free(name);
    }
    counters_claim(*state, ROW_LINK_OUT, "unseen", "a", false)->products++;
    assert_int_equal(entry_named(*state, "unseen").number, 0);

    counter_row *leaver = counters_claim(*state, ROW_LINK_OUT, "visitor 9", "a", false);
    leaver->products = 5;
    row_set_state(leaver, ROW_DOWN);
    assert_ptr_equal(counters_claim(*state, ROW_LINK_OUT, "new", "a", false), leaver);
    assert_int_equal(entry_named(*state, "new").products, 0);
    assert_int_not_equal(entry_named(*state, "ours").number, 0);
}

static void a_note_goes_with_its_row(void **state)
{
    char note[COUNTERS_NOTE_SIZE];
    for (int round = 0; round <= COUNTERS_NOTES; round++) {
        counter_row *row = start_worker(*state, "probe a");
        counter_entry entry = entry_named(*state, "probe a");
        assert_false(counters_read_note(*state, &entry, note));
        assert_true(counters_set_note(*state, row, "result"));
        assert_true(counters_read_note(*state, &entry, note));
        assert_string_equal(note, "result");
        counters_worker_retired(*state, row);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(links_go_down_and_retire_with_their_worker),
        TEST(three_quick_deaths_are_failing),
        TEST(a_full_table_reuses_only_visitors_that_left),
        TEST(a_note_goes_with_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
