/* What readers meet: gaps, positions, pins and wake-ups. */
#include "queue_kit.h"

#include "base/clock.h"
#include "pq/events.h"
#include "pq/file/slot.h"
#include "pq/gap_log.h"
#include "pq/sync.h"

#include <poll.h>
#include <sys/wait.h>

static const pq_limits four = {.size = 100000, .slots = 4};

static void insert_range(pq *queue, uint64_t first, uint64_t last)
{
    for (uint64_t n = first; n <= last; n++)
        assert_ok(kit_insert(queue, n, 100));
}

static pq_reader *reader_of(pq *queue, const char *feeds)
{
    pq_reader *reader;
    assert_ok(pq_reader_open(queue, feeds, NULL, 0, &reader, NULL));
    return reader;
}

static pq_position end_of(pq *queue)
{
    pq_reader *reader = reader_of(queue, NULL);
    kit_story(reader);
    pq_position position = pq_reader_position(reader);
    pq_reader_close(reader);
    return position;
}

static void expect_after(pq *queue, const pq_position *position, const char *story)
{
    pq_reader *reader = reader_of(queue, NULL);
    assert_ok(pq_reader_seek(reader, position, NULL));
    assert_string_equal(kit_story(reader), story);
    pq_reader_close(reader);
}

/* As if its process had been killed now. */
static pq *crashed_copy(const pq *queue, const char *name)
{
    static image copy;
    image_take(queue, &copy);
    image_write(queue, &copy, name);
    return kit_open(name);
}

static void an_overrun_reader_is_told_how_many_even_across_a_recovery(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 8000, .slots = 4});
    insert_range(queue, 1, 2);
    pq_position position = end_of(queue);
    pq *recovered = crashed_copy(queue, "copy");
    insert_range(recovered, 3, 6);
    expect_after(recovered, &position, "3 4 5 6");
    insert_range(recovered, 7, 9);
    expect_after(recovered, &position, "evicted:3 6 7 8 9");
    assert_true(kit_stats(recovered).newest_seq > 1000);
    pq_close(recovered);
    pq_close(queue);
}

static void a_position_from_another_or_a_restored_queue_starts_over(void **state)
{
    (void)state;
    static image snapshot;
    pq *queue = kit_create("queue", (pq_limits){.size = 8000, .slots = 8});
    insert_range(queue, 1, 2);
    pq_close(queue);
    queue = kit_open("queue");
    image_take(queue, &snapshot);
    insert_range(queue, 3, 4);
    pq_position position = end_of(queue);
    image_write(queue, &snapshot, "restored");
    pq *restored = kit_open("restored"), *other = kit_create("other", four);
    expect_after(restored, &position, "replaced:0 1 2");
    insert_range(restored, 13, 15);
    expect_after(restored, &position, "replaced:0 1 2 13 14 15");
    insert_range(other, 1, 4);
    expect_after(other, &position, "replaced:0 1 2 3 4");
    pq_close(other);
    pq_close(restored);
    pq_close(queue);
}

static void a_loss_is_told_in_order_to_the_readers_that_it_touches(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 100000});
    pq_gap upstream = {.id = {1}, .reason = PQ_GAP_TOO_BIG, .count = 5, .feeds = "test.even"};
    insert_range(queue, 1, 5);
    assert_ok(pq_arrive_gap(queue, &upstream, "link", NULL));
    assert_int_equal(pq_arrive_gap(queue, &upstream, "other link", NULL), PQ_DUPLICATE);
    insert_range(queue, 6, 7);
    pq_reader *all = reader_of(queue, NULL), *odd = reader_of(queue, "test.odd");
    pq_product first;
    assert_ok(pq_read(all, &first, NULL, NULL)); /* it has read ahead by now */
    uint64_t deleted;
    assert_ok(pq_delete(queue, (uint64_t[]){2, 3, 4}, 3, false, &deleted, NULL));
    assert_string_equal(kit_story(all), "deleted:3 5 too_big:5 6 7");
    assert_string_equal(kit_story(odd), "1 deleted:1 5 7");
    static pq_gap_entry logged[PQ_GAP_LOG];
    size_t count;
    assert_ok(pq_gap_list(queue, logged, &count, NULL));
    assert_int_equal(count, 2);
    assert_string_equal(logged[0].who, "link");
    assert_int_equal(logged[1].gap.count, 3);
    pq_reader_close(all);
    pq_reader_close(odd);
    pq_close(queue);
}

static void damage_is_never_served_and_the_product_is_welcome_again(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 100000});
    insert_range(queue, 1, 7);
    queue->data[queue->slots[1].offset + 200] ^= 1; /* content */
    queue->data[queue->slots[3].offset + 30] ^= 1;  /* description */
    queue->slots[5].size ^= 1;
    assert_string_equal(kit_contents(queue), "1 damaged:1 3 damaged:1 5 damaged:1 7");
    assert_int_equal(kit_stats(queue).damaged, 3);
    assert_int_equal(kit_stats(queue).products, 4);
    for (uint64_t n = 2; n <= 6; n += 2)
        assert_ok(kit_arrive(queue, n, 100));
    assert_ok(pq_check_indexes(queue, NULL));
    pq_close(queue);
}

static void of_two_slots_that_claim_the_same_bytes_the_older_is_lost(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 8000, .slots = 8});
    insert_range(queue, 1, 7);
    slot stale = queue->slots[1];
    stale.offset = queue->slots[4].offset + PQ_RECORD_ALIGN;
    stale.size = 0;
    slot_write(queue, &queue->slots[1], stale);
    assert_int_equal(pq_check_indexes(queue, NULL), PQ_DAMAGED);
    assert_int_equal(kit_stats(queue).damaged, 1);
    assert_ok(pq_check_indexes(queue, NULL));
    insert_range(queue, 8, 8);
    assert_string_equal(kit_contents(queue), "1 damaged:1 3 4 5 6 7 8");
    pq_close(queue);
}

static void hashes_that_are_rebuilt_off_the_disk_reach_every_handle(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 8000, .slots = 4, .history = 300});
    pq *other = kit_open("queue");
    insert_range(queue, 1, 404);
    memset(queue->buckets, 0, (size_t)((char *)queue->extents - (char *)queue->buckets));
    queue->in_memory = false;
    assert_int_equal(pq_check_indexes(queue, NULL), PQ_DAMAGED);
    for (uint64_t n = 101; n <= 404; n++)
        assert_int_equal(kit_arrive(other, n, 100), PQ_DUPLICATE);
    assert_ok(kit_arrive(other, 100, 100));
    assert_ok(pq_check_indexes(queue, NULL));
    pq_close(other);
    pq_close(queue);
}

static void a_stalled_reader_keeps_its_bytes_and_stops_no_insert(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", four);
    pq_reader *reader = reader_of(queue, NULL);
    pq_product first, second;
    insert_range(queue, 1, 2);
    assert_ok(pq_read(reader, &first, NULL, NULL));
    pq_reader_keep(reader, first.seq);
    assert_ok(pq_read(reader, &second, NULL, NULL));
    pq_reader_rest(reader);
    insert_range(queue, 3, 20);
    assert_true(sample_matches(&first) && sample_matches(&second));
    assert_string_equal(kit_story(reader), "evicted:16 19 20");
    pq_reader_keep(reader, 0);
    insert_range(queue, 21, 22);
    assert_string_equal(kit_contents(queue), "19 20 21 22");
    pq_reader_close(reader);
    pq_close(queue);
}

static void the_pins_and_reservations_of_the_dead_come_back(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", (pq_limits){.size = 50000, .max_product = SAMPLE_MAX});
    assert_ok(kit_insert(queue, 1, 20000));
    if (fork() == 0) {
        pq *own = kit_open("queue");
        pq_product product;
        pq_draft *draft;
        _exit(pq_read(reader_of(own, NULL), &product, NULL, NULL) != PQ_OK ||
              pq_reserve(own, &sample_of(2, 20000)->info, &draft, NULL) != PQ_OK);
    }
    int status;
    assert_true(wait(&status) > 0 && status == 0);
    queue->options.no_wait = false;
    assert_ok(kit_insert(queue, 3, SAMPLE_MAX));
    assert_string_equal(kit_contents(queue), "3");
    pq_close(queue);
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void sleepers_wake_for_an_insert_by_any_process(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", four);
    pq_reader *reader = reader_of(queue, NULL);
    pq_events *waiter;
    assert_string_equal(kit_story(reader), "");
    assert_int_equal(pq_wait(reader, 1), PQ_END);
    if (fork() == 0)
        _exit(kit_insert(kit_open("queue"), 1, 100) != PQ_OK);
    while (!*kit_story(reader))
        assert_ok(pq_wait(reader, 60000));
    assert_true(wait(NULL) > 0);
    assert_ok(pq_events_open(queue, PQ_EVENT_PRODUCTS, &waiter, NULL));
    for (uint64_t n = 2; n < 50; n++) {
        pq_events_arm(waiter);
        assert_false(is_readable(pq_events_fd(waiter), 0));
        insert_range(queue, n, n);
        assert_true(is_readable(pq_events_fd(waiter), 60000));
    }
    pq_events_close(waiter);
    pq_reader_close(reader);
    pq_close(queue);
}

static void a_background_sync_reaches_its_ticket(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", four);
    int fd;
    uint64_t first, second;
    queue->in_memory = false; /* use the thread, as on a disk */
    assert_ok(pq_sync_fd(queue, &fd, NULL));
    assert_int_equal(kit_arrive(queue, 1, 10), PQ_BUSY); /* the dirty mark is not on disk yet */
    assert_ok(pq_sync_start(queue, &first, NULL));
    assert_true(is_readable(fd, 60000));
    assert_ok(pq_sync_finish(queue, NULL));
    assert_true(pq_synced(queue) < first);
    assert_int_equal(pq_sync_finish(queue, NULL), PQ_AGAIN);
    assert_ok(kit_arrive(queue, 1, 10));
    assert_ok(pq_sync_start(queue, &second, NULL));
    assert_ok(pq_sync(queue, NULL));
    assert_true(is_readable(fd, 0) && pq_synced(queue) >= second);
    assert_ok(pq_sync_finish(queue, NULL));
    pq_close(queue);
}

static void peers_leave_room_for_other_readers(void **state)
{
    (void)state;
    pq *queue = kit_create("guests", four);
    pq_reader *readers[READERS];
    size_t count = 0;
    while (count < READERS &&
           pq_reader_new(queue, NULL, PQ_READ_GUEST, &readers[count], NULL) == PQ_OK)
        count++;
    assert_int_equal(count, 1008);
    pq_reader_close(reader_of(queue, NULL));
    pq_reader_close(readers[0]);
    assert_ok(pq_reader_new(queue, NULL, PQ_READ_GUEST, &readers[0], NULL));
    while (count)
        pq_reader_close(readers[--count]);
    pq_close(queue);
}

enum { FEEDS = 1500 };

static void add_total(void *counts, const pq_feed_total *total)
{
    assert_int_equal(total->bytes, total->products);
    ((uint64_t *)counts)[strtoul(total->feed.text + strlen("feed.f"), NULL, 10)] += total->products;
}

static void expect_of_each_feed(const pq *queue, uint64_t products)
{
    uint64_t counts[FEEDS] = {0};
    assert_ok(pq_count_by_feed(queue, add_total, counts, NULL));
    for (size_t i = 0; i < FEEDS; i++)
        assert_int_equal(counts[i], products);
}

static void feeds_are_counted_rightly_with_their_tags_or_without(void **state)
{
    (void)state;
    pq *queue = kit_create("feeds", (pq_limits){.size = MIB, .slots = 2 * FEEDS});
    for (unsigned n = 0; n < 3 * FEEDS; n++) {
        char id[16], feed[16];
        snprintf(id, sizeof id, "%u", n);
        snprintf(feed, sizeof feed, "feed.f%u", n / 2 % FEEDS);
        assert_ok(pq_insert(queue, &(pq_info){.id = id, .feed = feed, .size = 1}, "x", NULL));
    }
    expect_of_each_feed(queue, 2);
    assert_ok(pq_check_indexes(queue, NULL));
    memset(queue->extents + FEEDS, 0x55, (FEEDS + 2) * sizeof(extent));
    expect_of_each_feed(queue, 2);
    pq_close(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overrun_reader_is_told_how_many_even_across_a_recovery),
        cmocka_unit_test(a_position_from_another_or_a_restored_queue_starts_over),
        cmocka_unit_test(a_loss_is_told_in_order_to_the_readers_that_it_touches),
        cmocka_unit_test(damage_is_never_served_and_the_product_is_welcome_again),
        cmocka_unit_test(of_two_slots_that_claim_the_same_bytes_the_older_is_lost),
        cmocka_unit_test(hashes_that_are_rebuilt_off_the_disk_reach_every_handle),
        cmocka_unit_test(a_stalled_reader_keeps_its_bytes_and_stops_no_insert),
        cmocka_unit_test(the_pins_and_reservations_of_the_dead_come_back),
        cmocka_unit_test(sleepers_wake_for_an_insert_by_any_process),
        cmocka_unit_test(peers_leave_room_for_other_readers),
        cmocka_unit_test(feeds_are_counted_rightly_with_their_tags_or_without),
        cmocka_unit_test(a_background_sync_reaches_its_ticket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
