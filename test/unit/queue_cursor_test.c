/* Cursors, holds, partial products, resizing, and the lock. */
#include "queue_kit.h"

#include "base/clock.h"
#include "pq/gap_log.h"
#include "pq/lock/lock.h"

#include <sys/wait.h>

static const pq_limits roomy = {.size = 100000, .slots = 8};

static void hold_with(pq *queue, pq_hold hold)
{
    hold.held = true;
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_SUBSCRIBER, "centre", &hold, 0, NULL));
}

static pq_cursor *open_link(pq *queue)
{
    pq_cursor *cursor;
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_INBOUND, "link", NULL, 0, NULL));
    assert_ok(pq_cursor_open(queue, PQ_CURSOR_INBOUND, "link", &cursor, NULL));
    return cursor;
}

/* Returns the first number that did not go in. */
static uint64_t fill(pq *queue, pq_status (*put)(pq *, uint64_t, uint64_t), uint64_t n)
{
    while (n < 30 && put(queue, n, 100) == PQ_OK)
        n++;
    return n;
}

static pq_cursor_state first_cursor(pq *queue)
{
    pq_cursor_state *all, first;
    size_t count;
    assert_ok(pq_cursor_list(queue, &all, &count, NULL));
    first = all[0];
    free(all);
    return first;
}

static pq_gap only_gap(pq *queue)
{
    static pq_gap_entry logged[PQ_GAP_LOG];
    size_t count;
    assert_ok(pq_gap_list(queue, logged, &count, NULL));
    assert_int_equal(count, 1);
    assert_string_equal(logged[0].who, "centre");
    return logged[0].gap;
}

static void a_hold_blocks_until_it_is_released_and_then_goes_on(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", roomy);
    pq_gap gap;
    hold_with(queue, (pq_hold){0});
    assert_int_equal(fill(queue, kit_insert, 1), 9);
    assert_true(first_cursor(queue).blocking);
    assert_int_equal(first_cursor(queue).lag.bytes, 800);
    assert_ok(pq_cursor_release(queue, PQ_CURSOR_SUBSCRIBER, "centre", &gap, NULL));
    assert_true(gap.count == 8 && only_gap(queue).reason == PQ_GAP_RELEASED);
    assert_int_equal(fill(queue, kit_insert, 9), 17);
    assert_int_equal(first_cursor(queue).lost_through, 8);
    pq_close(queue);
}

static void a_bounded_hold_gives_way_and_logs_one_growing_gap(void **state)
{
    (void)state;
    const pq_hold bounds[] = {{.max_bytes = 850}, {.max_age = 1}};
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        pq *queue = kit_create("queue", roomy);
        hold_with(queue, (pq_hold){.max_bytes = 901, .max_age = HOUR});
        assert_int_equal(fill(queue, kit_insert, 1), 9);
        hold_with(queue, bounds[i]);
        assert_int_equal(fill(queue, kit_insert, 9), 30);
        assert_int_equal(only_gap(queue).count, 21);
        pq_close(queue);
    }
}

static void local_sources_leave_half_of_a_receiving_queue_to_links(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", roomy);
    hold_with(queue, (pq_hold){0});
    pq_cursor_close(open_link(queue));
    assert_int_equal(fill(queue, kit_insert, 1), 5);
    assert_int_equal(fill(queue, kit_arrive, 5), 9);
    pq_close(queue);
}

static void a_partial_product_and_a_live_step_outlive_their_process(void **state)
{
    (void)state;
    uint8_t description[DESCRIPTION_MAX];
    size_t size = kit_describe(1, 30000, description);
    const uint8_t *content = sample_of(1, 30000)->content;
    pq_draft *draft;
    pq_close(kit_create("queue", roomy));
    if (fork() == 0) {
        pq *own = kit_open("queue");
        pq_cursor *link = open_link(own);
        pq_cursor_step(link, &(pq_position){.seq = 7}, 42);
        _exit(pq_arrive_start(own, link, description, size, &draft, NULL) != PQ_OK ||
              pq_write(draft, content, 20000, NULL) != PQ_OK);
    }
    int status;
    assert_true(wait(&status) > 0 && status == 0);
    pq *queue = kit_open("queue");
    pq_cursor *link = open_link(queue);
    uint64_t note;
    assert_true(pq_cursor_live(link, &note).seq == 7 && note == 42);
    assert_ok(pq_draft_resume(link, &draft, NULL));
    assert_int_equal(pq_draft_filled(draft), 20000);
    assert_true(pq_is_arriving(queue, pq_draft_info(draft)->signature, 0));
    assert_ok(pq_write(draft, content + 20000, 10000, NULL));
    assert_ok(pq_commit(draft, NULL, NULL));
    assert_string_equal(kit_contents(queue), "1");
    assert_int_equal(pq_draft_resume(link, &draft, NULL), PQ_NOT_FOUND);
    assert_ok(pq_cursor_move(link, &(pq_position){.seq = 3}, NULL));
    assert_true(pq_cursor_live(link, &note).seq == 3 && note == 0);
    pq_cursor_close(link);
    pq_close(queue);
}

static void an_arrival_with_wrong_bytes_is_refused_and_leaves_nothing(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", roomy);
    uint8_t description[DESCRIPTION_MAX];
    size_t size = kit_describe(1, 100, description);
    pq_draft *draft;
    assert_ok(pq_arrive_start(queue, NULL, description, size, &draft, NULL));
    assert_ok(pq_write(draft, sample_of(2, 100)->content, 100, NULL));
    assert_int_equal(pq_commit(draft, NULL, NULL), PQ_DAMAGED);
    assert_int_equal(kit_stats(queue).used_bytes, 0);
    pq_close(queue);
}

static void resizing_keeps_positions_history_and_what_is_held(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", roomy);
    uint64_t dropped, deleted, seq = 27;
    assert_int_equal(fill(queue, kit_insert, 1), 30);
    assert_ok(pq_delete(queue, &seq, 1, false, &deleted, NULL));
    hold_with(queue, (pq_hold){0});
    pq_position position = first_cursor(queue).position;
    assert_int_equal(pq_resize(kit_path("queue"), &(pq_limits){.slots = 20}, &dropped, NULL),
                     PQ_BUSY);
    pq_close(queue);
    assert_int_equal(pq_resize(kit_path("queue"), &(pq_limits){.slots = 7}, &dropped, NULL),
                     PQ_BUSY);
    assert_ok(pq_resize(kit_path("queue"), &(pq_limits){.size = 200000}, &dropped, NULL));
    queue = kit_open("queue");
    assert_int_equal(pq_limits_of(queue).slots, 16);
    assert_int_equal(kit_arrive(queue, 20, 100), PQ_DUPLICATE);
    pq_reader *reader;
    assert_ok(pq_reader_new(queue, NULL, 0, &reader, NULL));
    assert_ok(pq_reader_seek(reader, &position, NULL));
    assert_string_equal(kit_story(reader), "22 23 24 25 26 deleted:1 28 29");
    pq_reader_close(reader);
    assert_ok(pq_cursor_remove(queue, PQ_CURSOR_SUBSCRIBER, "centre", NULL));
    pq_close(queue);
    assert_ok(pq_resize(kit_path("queue"), &(pq_limits){.slots = 2}, &dropped, NULL));
    queue = kit_open("queue");
    assert_int_equal(dropped, 5);
    assert_string_equal(kit_contents(queue), "28 29");
    assert_ok(pq_check_indexes(queue, NULL));
    assert_int_equal(kit_stats(queue).recoveries, 0);
    pq_close(queue);
}

static int give_up(void *context, const char *message)
{
    snprintf(context, sizeof(pq_error), "%s", message);
    return 1;
}

static void a_stopped_holder_is_named_and_a_dead_one_is_not_waited_for(void **state)
{
    (void)state;
    char heard[sizeof(pq_error)], remedy[64];
    pq *queue = kit_create("queue", roomy);
    queue->options = (pq_options){.notice = give_up, .context = heard};
    pid_t child = fork();
    if (child == 0) {
        queue_lock(kit_open("queue"), NULL);
        raise(SIGTSTP); /* Ctrl-Z is put off */
        _exit(raise(SIGSTOP));
    }
    int status;
    assert_true(waitpid(child, &status, WUNTRACED) == child && WSTOPSIG(status) == SIGSTOP);
    pq_status result = kit_insert(queue, 1, 10);
    assert_true(kill(child, SIGKILL) == 0 && wait(NULL) == child);
    assert_int_equal(result, PQ_BUSY);
    snprintf(remedy, sizeof remedy, "kill -CONT %d", child);
    assert_non_null(strstr(heard, remedy));
    assert_ok(kit_insert(queue, 1, 10));
    pq_close(queue);
}

static void a_batch_settles_each_item_by_itself(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 100000, .max_product = 5});
    pq_item items[] = {{.info = {.id = "a", .size = 1, .created = 1}, .content = "1"},
                       {.info = {.id = "", .size = 1}, .content = "1"},
                       {.info = {.id = "b", .size = 6}, .content = "123456"},
                       {.info = {.id = "a", .size = 1, .created = 1}, .content = "1"},
                       {.info = {.id = "c", .feed = "ids|ddplus"}}};
    const pq_status expected[] = {PQ_OK, PQ_INVALID, PQ_TOO_BIG, PQ_DUPLICATE, PQ_OK};
    assert_int_equal(pq_insert_batch(queue, items, COUNT_OF(items), NULL), PQ_INVALID);
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_int_equal(items[i].status, expected[i]);
    assert_true(items[3].seq == 1 && items[4].seq == 2 && items[4].info.feed_mask == 0xb);
    pq_close(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hold_blocks_until_it_is_released_and_then_goes_on),
        cmocka_unit_test(a_bounded_hold_gives_way_and_logs_one_growing_gap),
        cmocka_unit_test(local_sources_leave_half_of_a_receiving_queue_to_links),
        cmocka_unit_test(a_partial_product_and_a_live_step_outlive_their_process),
        cmocka_unit_test(an_arrival_with_wrong_bytes_is_refused_and_leaves_nothing),
        cmocka_unit_test(resizing_keeps_positions_history_and_what_is_held),
        cmocka_unit_test(a_stopped_holder_is_named_and_a_dead_one_is_not_waited_for),
        cmocka_unit_test(a_batch_settles_each_item_by_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
