#include "relay/common/set_list.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Two members, as stored: "a" and "s/b", of versions 1 and 2, with checksums 0x0a and 0x0b. */
static const char stored[] = "\1\0\0\0\0\0\0\0\12\0\0\0\0\0\0\0a\0"
                             "\2\0\0\0\0\0\0\0\13\0\0\0\0\0\0\0s/b";
enum { FIRST_SIZE = 18 };

static bool is_part(const char *attributes, const void *bytes, size_t size)
{
    void *exact = memcpy(malloc(size + !size), bytes, size); /* so that ASan sees an overrun */
    uint64_t list, part;
    pq_product product = {.info = {.attributes = attributes, .size = size}, .content = exact};
    bool sound = set_part_read(&product, &list, &part);
    free(exact);
    return sound;
}

static void a_stored_list_is_read_and_written_alike(void **state)
{
    (void)state;
    set_member member;
    uint8_t written[sizeof stored];
    assert_int_equal(set_member_read((const uint8_t *)stored, sizeof stored, &member), FIRST_SIZE);
    assert_string_equal(member.name, "a");
    assert_int_equal(member.version, 1);
    assert_int_equal(member.checksum, 0x0a);
    set_member_write(&member, written);
    set_member_write(&(set_member){"s/b", 2, 0x0b}, written + FIRST_SIZE);
    assert_memory_equal(written, stored, sizeof stored);
}

static void a_part_ends_only_where_a_member_does(void **state)
{
    (void)state;
    for (size_t size = 0; size <= sizeof stored; size++)
        assert_int_equal(is_part("pqrelay.members=1f 0\n", stored, size),
                         size == FIRST_SIZE || size == sizeof stored);
}

static void what_passes_a_limit_is_refused(void **state)
{
    (void)state;
    static char bytes[SET_PART_MAX + FIRST_SIZE];
    size_t size = 0;
    for (; size <= SET_PART_MAX; size += FIRST_SIZE)
        memcpy(bytes + size, stored, FIRST_SIZE);
    assert_true(is_part("pqrelay.members=1 ffff\n", bytes, size - FIRST_SIZE));
    assert_false(is_part("pqrelay.members=1 ffff\n", bytes, size));
    assert_false(is_part("pqrelay.members=1 10000\n", bytes, FIRST_SIZE));
    memset(bytes, 'x', sizeof bytes);
    bytes[16 + PQ_ID_MAX + 1] = '\0';
    assert_false(is_part("pqrelay.members=1 0\n", bytes, 16 + PQ_ID_MAX + 2));
}

static void only_four_numbers_make_a_marker(void **state)
{
    (void)state;
    set_summary set;
    assert_true(set_summary_of(&(pq_info){.attributes = "mode=0644\nset=a 1 2 ff\n"}, &set));
    assert_memory_equal(&set, &((set_summary){10, 1, 2, 255}), sizeof set);
    const char *wrong[] = {"", "set=\n", "set=1 2 3\n4=\n", "set=1 2 3 4 5\n", "set=1 -2 3 4\n"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_false(set_summary_of(&(pq_info){.attributes = wrong[i]}, &set));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stored_list_is_read_and_written_alike),
        cmocka_unit_test(a_part_ends_only_where_a_member_does),
        cmocka_unit_test(what_passes_a_limit_is_refused),
        cmocka_unit_test(only_four_numbers_make_a_marker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
