/* A producer that forks. Its children keep nothing of its handles. */
#include "queue_kit.h"

#include "pq/lock/lock.h"

#include <sys/wait.h>

static const pq_limits limits = {.size = 60000, .slots = 8, .max_product = 40000};

/* Dies with a reservation, and leaves a child that lives until the returned descriptor is closed.
 */
static int die_leaving_a_child(bool locked)
{
    int life[2], born[2], status;
    assert_int_equal(pipe(life) | pipe(born), 0);
    if (fork() == 0) {
        pq *queue = kit_open("queue");
        pq_draft *draft;
        char byte;
        close(life[1]);
        if (pq_reserve(queue, &sample_of(1, 40000)->info, &draft, NULL) != PQ_OK)
            _exit(1);
        if (fork() != 0)
            _exit(read(born[0], &byte, 1) != 1 || (locked && queue_lock(queue, NULL) != PQ_OK));
        close(born[0]);
        pq_close(queue);
        _exit(write(born[1], "", 1) != 1 || read(life[0], &byte, 1) != 0);
    }
    assert_true(wait(&status) > 0 && status == 0);
    assert_int_equal(close(life[0]) | close(born[0]) | close(born[1]), 0);
    return life[1];
}

static void what_a_dead_parent_had_is_taken_back_while_its_child_lives(void **state)
{
    (void)state;
    alarm(90);
    for (int locked = 0; locked <= 1; locked++) {
        pq *first = kit_create("queue", limits);
        int child = die_leaving_a_child(locked);
        pq *second = kit_open("queue");
        assert_ok(kit_insert(second, 2, 40000));
        assert_string_equal(kit_contents(first), "2");
        pq_close(second);
        pq_close(first);
        close(child);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_dead_parent_had_is_taken_back_while_its_child_lives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
