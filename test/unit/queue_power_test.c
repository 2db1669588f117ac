/* Power cuts. This program's fdatasync() plays the disk: it remembers the file as it was at the
 * last sync, and at several moments since. A cut takes each sector from any one of those. */
#include "queue_kit.h"

#include "base/clock.h"
#include "pq/sync.h"
#include "relay/link/queue_sink.h"

#include <errno.h>
#include <poll.h>

enum { MOMENTS = 16, PRODUCTS = 150, SEEDS = 10 };

static const pq_limits limits = {.size = 12000, .slots = 24, .history = 40};

typedef enum omission { NONE, ACKNOWLEDGING_SYNCS, QUEUES_OWN_SYNCS } omission;

static struct {
    pq *queue;
    unsigned seed;
    image moments[MOMENTS]; /* [0] is on the disk */
    unsigned count;
    omission omitted;
    bool acknowledging;
    int fails_with;
    uint64_t syncs_played;

    uint64_t sizes[PRODUCTS + 1];
    uint64_t sent, acknowledged;
    unsigned cuts;
    const char *breach;
} rig;

static uint64_t below(uint64_t limit)
{
    return (uint64_t)rand_r(&rig.seed) % limit;
}

static void note_moment(void)
{
    image_take(rig.queue, &rig.moments[rig.count < MOMENTS ? rig.count++ : 1 + below(MOMENTS - 1)]);
}

/* Product n is the upstream's number n, and has tally n here. Returns what is wrong, or NULL. */
static const char *judge_products(pq *found, uint64_t *newest)
{
    pq_reader *reader;
    pq_product product;
    pq_status status;
    const char *breach = NULL;
    assert_ok(pq_reader_open(found, NULL, NULL, 0, &reader, NULL));
    *newest = pq_reader_position(reader).tally;
    if (*newest > rig.queue->marks->evicted.tally)
        breach = "a product that was not evicted is missing";
    while ((status = pq_read(reader, &product, NULL, NULL)) != PQ_END)
        if (status != PQ_OK || !sample_matches(&product) || product.info.number != ++*newest)
            breach = "a product is torn, or out of order";
    pq_reader_close(reader);
    return *newest < rig.acknowledged ? "an acknowledged product is missing" : breach;
}

static const char *judge_cursors(pq *found, uint64_t newest)
{
    pq_cursor_state *cursors;
    size_t count;
    assert_ok(pq_cursor_list(found, &cursors, &count, NULL));
    assert_int_equal(count, 2);
    uint64_t link = cursors[0].position.seq, lost = cursors[1].lost_through;
    free(cursors);
    return link > newest             ? "the link would skip products that were lost"
           : link < rig.acknowledged ? "the link is behind what it acknowledged"
           : lost                    ? "a hold has lost products"
                                     : NULL;
}

static const char *judge_resends(pq *found, uint64_t newest)
{
    assert_ok(pq_cursor_declare(found, PQ_CURSOR_FILING, "store", NULL, 0, NULL));
    for (uint64_t n = newest + 1; n <= rig.sent; n++)
        if (kit_arrive(found, n, rig.sizes[n]) != PQ_OK)
            return "a resend was taken for a duplicate";
    pq_item item = {.info = sample_of(1000, 0)->info};
    assert_ok(pq_insert_batch(found, &item, 1, NULL));
    return item.seq - (rig.sent - newest) <= rig.queue->marks->last_seq ? "a number was used twice"
                                                                        : NULL;
}

static void cut_power(void)
{
    static image disk;
    size_t unit = below(2) ? SECTOR : 8 * SECTOR, size = image_size(rig.queue);
    uint64_t lateness = below(4), newest;
    for (size_t at = 0; at < size; at += unit) {
        uint64_t moment = below(4) < lateness ? rig.count - 1 : below(rig.count);
        memcpy(disk.bytes + at, rig.moments[moment].bytes + at, MIN(unit, size - at));
    }
    image_write(rig.queue, &disk, "after");
    pq *found = kit_open("after");
    const char *breach = pq_check_indexes(found, NULL) == PQ_OK ? judge_products(found, &newest)
                                                                : "the indexes are wrong";
    if (!breach && !(breach = judge_cursors(found, newest)))
        breach = judge_resends(found, newest);
    pq_close(found);
    rig.cuts++;
    if (!rig.breach)
        rig.breach = breach;
}

static void play_sync(void)
{
    rig.syncs_played = rig.queue->syncs_begun;
    note_moment();
    cut_power();
    if (rig.omitted != (rig.acknowledging ? ACKNOWLEDGING_SYNCS : QUEUES_OWN_SYNCS)) {
        rig.count = 0;
        note_moment();
    }
}

int fdatasync(int fd) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    if (gettid() != getpid())
        return 0; /* see play_background_sync() */
    if (rig.fails_with) {
        errno = rig.fails_with;
        return -1;
    }
    if (rig.queue && fd == rig.queue->fd)
        play_sync();
    return 0;
}

/* A background sync saves the file as it was when the sync began, and nothing that came later. */
static void play_background_sync(void)
{
    if (rig.syncs_played < rig.queue->syncs_begun)
        play_sync();
}

static void finish_background_sync(void)
{
    struct pollfd ended = {.events = POLLIN};
    if (pq_synced(rig.queue) == rig.queue->syncs_begun)
        return;
    assert_ok(pq_sync_fd(rig.queue, &ended.fd, NULL));
    assert_int_equal(poll(&ended, 1, -1), 1);
    assert_ok(pq_sync_finish(rig.queue, NULL));
}

/* As a receiver asks its sink what it may acknowledge. */
static void acknowledge(usw_sink *sink, int64_t now)
{
    pq_position position = {.seq = rig.acknowledged};
    int64_t due = INT64_MAX;
    rig.acknowledging = true;
    assert_ok(sink->durable(sink, now, &position, &due, NULL));
    rig.acknowledged = position.seq;
    play_background_sync();
    rig.acknowledging = false;
}

static pq_cursor *cursor_of(pq *queue, pq_cursor_kind kind, const char *name)
{
    pq_cursor *cursor;
    assert_ok(pq_cursor_declare(queue, kind, name, &(pq_hold){.held = true}, 0, NULL));
    assert_ok(pq_cursor_open(queue, kind, name, &cursor, NULL));
    return cursor;
}

static void file_some(pq_reader *reader, pq_cursor *store)
{
    pq_product product;
    for (uint64_t count = below(12); count > 0; count--)
        pq_read(reader, &product, NULL, NULL);
    pq_reader_rest(reader);
    pq_position position = pq_reader_position(reader);
    assert_ok(pq_cursor_move(store, &position, NULL));
}

/* A link inserts and now and then acknowledges, while a held reader follows. */
static void relay(unsigned seed, omission omitted)
{
    pq *queue = kit_create("queue", limits);
    pq_cursor *link = cursor_of(queue, PQ_CURSOR_INBOUND, "link");
    pq_cursor *store = cursor_of(queue, PQ_CURSOR_FILING, "store");
    pq_reader *reader;
    assert_ok(pq_reader_new(queue, NULL, 0, &reader, NULL));
    queue->in_memory = false; /* wherever the file is, sync as on a disk: in a thread */
    queue_sink in = {.queue = queue, .cursor = link, .held = true};
    queue_sink_open(&in, &(usw_message){0});
    rig.queue = queue;
    rig.syncs_played = queue->syncs_begun;
    rig.seed = seed;
    rig.omitted = omitted;
    rig.count = 0;
    rig.sent = rig.acknowledged = 0;
    note_moment();
    for (uint64_t n = 1; n <= PRODUCTS && !rig.breach; n++) {
        rig.sizes[n] = below(seed % 2 ? 2500 : 300);
        rig.sent = n;
        while (kit_arrive(queue, n, rig.sizes[n]) == PQ_BUSY || below(8) == 0) {
            play_background_sync();
            finish_background_sync();
            file_some(reader, store);
        }
        play_background_sync();
        assert_ok(
            in.sink.advance(&in.sink, &(pq_position){.queue_id = {1}, .seq = n}, false, NULL));
        for (uint64_t turns = below(3); turns > 0; turns--) {
            if (below(2) == 0)
                finish_background_sync();
            acknowledge(&in.sink, (int64_t)n * SECOND);
        }
        note_moment();
        cut_power();
    }
    assert_true(rig.breach || rig.acknowledged > PRODUCTS / 2);
    rig.queue = NULL;
    queue_sink_close(&in);
    pq_reader_close(reader);
    pq_cursor_close(link);
    pq_cursor_close(store);
    pq_close(queue);
}

static const char *first_breach(omission omitted)
{
    rig.breach = NULL;
    rig.cuts = 0;
    for (unsigned seed = 1; seed <= SEEDS && !rig.breach; seed++)
        relay(seed, omitted);
    print_message("%u cuts: %s\n", rig.cuts, rig.breach ? rig.breach : "every promise held");
    return rig.breach;
}

static void promises_survive_any_cut(void **state)
{
    (void)state;
    assert_null(first_breach(NONE));
}

static void the_test_fails_when_a_sync_is_taken_out(void **state)
{
    (void)state;
    assert_non_null(first_breach(ACKNOWLEDGING_SYNCS));
    assert_non_null(first_breach(QUEUES_OWN_SYNCS));
}

static void after_a_failed_sync_no_handle_acknowledges_until_all_reopen(void **state)
{
    (void)state;
    pq *queue = kit_create("queue", limits), *other = kit_open("queue");
    pq_error error;
    assert_ok(kit_insert(queue, 1, 10));
    rig.fails_with = EIO;
    assert_int_equal(pq_sync(queue, &error), PQ_SYSTEM);
    rig.fails_with = 0;
    assert_int_equal(pq_sync(other, &error), PQ_SYSTEM);
    assert_non_null(strstr(error.message, "Input/output error"));
    assert_non_null(strstr(error.message, "repair the disk"));
    assert_int_equal(kit_insert(other, 2, 10), PQ_SYSTEM);
    assert_true(kit_stats(other).sync_failed);
    pq_close(queue);
    pq_close(other);
    queue = kit_open("queue");
    assert_ok(kit_insert(queue, 2, 10));
    assert_ok(pq_sync(queue, NULL));
    assert_string_equal(kit_contents(queue), "1 2");
    pq_close(queue);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(promises_survive_any_cut),
        cmocka_unit_test(the_test_fails_when_a_sync_is_taken_out),
        cmocka_unit_test(after_a_failed_sync_no_handle_acknowledges_until_all_reopen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
