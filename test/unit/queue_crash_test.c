/* A crash at every step. A child is single-stepped through an operation; after each instruction
 * that changes the file, a copy is recovered twice: by a handle that outlived it, and by a first
 * opener. The product code has no hooks, so no point can be forgotten. */
#include "queue_kit.h"

#include "pq/lock/lock.h"
#include "pq/repair/rebuild.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

enum { FILLED = 14, SMALL = 500, LARGE = 1500 };

static const pq_limits limits = {.size = 6000, .slots = 12, .history = 8};

typedef struct ordeal {
    void (*operation)(pq *queue);
    uint64_t keeps;        /* products from this number to FILLED must survive... */
    uint64_t but;          /* ...but perhaps not this one */
    bool adds;             /* product FILLED + 1 may appear */
    unsigned least_points; /* shows that the stepping saw the changes */
} ordeal;

static void check_products(pq *queue, const ordeal *test, uint64_t *newest)
{
    pq_reader *reader;
    pq_product product;
    pq_gap gap;
    uint64_t expected = 0, entries = 0;
    assert_ok(pq_reader_open(queue, NULL, NULL, 0, &reader, NULL));
    for (pq_status status; (status = pq_read(reader, &product, &gap, NULL)) != PQ_END; entries++) {
        if (status == PQ_GAP) {
            assert_true(gap.reason == PQ_GAP_DELETED && gap.count == 1 && expected++ == test->but);
            continue;
        }
        assert_true(status == PQ_OK && sample_matches(&product));
        assert_true(expected ? product.info.number == expected
                             : product.info.number <= test->keeps);
        expected = product.info.number + 1;
    }
    pq_reader_close(reader);
    *newest = expected - 1;
    assert_in_range(*newest, FILLED, FILLED + test->adds);
    assert_true(queue->index->zombies || kit_stats(queue).used_slots <= entries + 1);
}

static void check_and_go_on(pq *queue, const ordeal *test)
{
    pq_error error;
    uint64_t newest;
    if (pq_check_indexes(queue, &error) != PQ_OK)
        fail_msg("%s", error.message);
    check_products(queue, test, &newest);
    assert_int_equal(kit_stats(queue).damaged, 0);
    assert_int_equal(kit_arrive(queue, FILLED + 1, LARGE), newest > FILLED ? PQ_DUPLICATE : PQ_OK);
    assert_ok(kit_insert(queue, 100, 2800)); /* needs the room that a lost reservation would keep */
    assert_ok(kit_insert(queue, 101, 2800));
    assert_ok(pq_check_indexes(queue, NULL));
}

static pid_t start_traced(const ordeal *test)
{
    pid_t child = fork();
    if (child == 0) {
        pq *queue = kit_open("queue");
        kit_insert(queue, FILLED, SMALL); /* a duplicate: sets up hashing, which takes many steps */
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0)
            test->operation(queue);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSTOPPED(status) ? child : 0;
}

static void undergo(const ordeal *test)
{
    static image seen;
    pq *queue = kit_create("queue", limits);
    for (uint64_t n = 1; n <= FILLED; n++)
        assert_ok(kit_insert(queue, n, SMALL));
    assert_ok(pq_sync(queue, NULL));
    image_take(queue, &seen);
    image_write(queue, &seen, "survivor");
    pq *survivor = kit_open("survivor"); /* in the same seat as `queue` */
    pid_t child = start_traced(test);
    unsigned points = 0;
    for (int status; child && ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0 &&
                     waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        if (image_is_current(queue, &seen))
            continue;
        points++;
        image_take(queue, &seen);
        image_write(queue, &seen, "survivor");
        kit_stats(survivor);
        check_and_go_on(survivor, test);
        image_write(queue, &seen, "reopened");
        pq *reopened = kit_open("reopened");
        check_and_go_on(reopened, test);
        pq_close(reopened);
    }
    pq_close(survivor);
    pq_close(queue);
    if (!child)
        skip(); /* tracing is forbidden here */
    print_message("%u crash points\n", points);
    assert_true(points >= test->least_points);
}

static sample next;

static void insert_evicting(pq *queue)
{
    pq_insert(queue, &next.info, next.content, NULL);
}

static void delete_one(pq *queue)
{
    uint64_t seq = 12, deleted;
    pq_delete(queue, &seq, 1, false, &deleted, NULL);
}

static void recover(pq *queue)
{
    if (queue_lock(queue, NULL) == PQ_OK && rebuild(queue, REBUILD_CRASH, NULL) == PQ_OK)
        queue_unlock(queue);
}

static void crash_in_eviction_reservation_and_commit(void **state)
{
    (void)state;
    next = *sample_of(FILLED + 1, LARGE);
    next.info.id = next.id;
    undergo(&(ordeal){insert_evicting, .keeps = 10, .adds = true, .least_points = 100});
}

static void crash_in_deletion(void **state)
{
    (void)state;
    undergo(&(ordeal){delete_one, .keeps = 6, .but = 12, .least_points = 30});
}

static void crash_in_recovery(void **state)
{
    (void)state;
    undergo(&(ordeal){recover, .keeps = 6, .least_points = 50});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crash_in_eviction_reservation_and_commit),
        cmocka_unit_test(crash_in_deletion),
        cmocka_unit_test(crash_in_recovery),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
