/* The encodings of a product and of a gap, and the checksum that seals them. */
#include "base/checksum.h"
#include "base/clock.h"
#include "product/description.h"
#include "product/gap.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static const pq_info sample = {
    .id = "night/a.fits",
    .feed = "muser.raw",
    .origin = "telescope",
    .attributes = "xmode=1\nmode=0640\nmtime=-5\nformat=fits\n",
    .size = UINT64_C(5) << 32,
    .number = 7,
    .created = 11,
    .version = 13,
    .checksum = 17,
    .hops = 2,
    .digest_kind = PQ_MD5,
    .signature = {1, [15] = 2},
    .digest = {3, [31] = 4},
};

static void the_checksum_is_xxh3_whole_or_in_pieces(void **state)
{
    (void)state;
    assert_int_equal(checksum_of("", 0), 0x2d06800538d394c2);
    static char bytes[5000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * 31);
    checksum *sum = checksum_new();
    for (size_t cut = 0; cut <= sizeof bytes; cut += 250) {
        checksum_reset(sum);
        checksum_add(sum, bytes, cut);
        checksum_add(sum, bytes + cut, sizeof bytes - cut);
        assert_int_equal(checksum_value(sum), checksum_of(bytes, sizeof bytes));
    }
    checksum_free(sum);
}

static void a_description_reads_back(void **state)
{
    (void)state;
    uint8_t bytes[DESCRIPTION_MAX], again[DESCRIPTION_MAX];
    pq_info read;
    size_t size = description_encode(&sample, bytes);
    assert_int_equal(size, description_size(&sample));
    assert_int_equal(description_decode(bytes, sizeof bytes, &read), size);
    assert_string_equal(read.id, sample.id);
    assert_int_equal(read.size, sample.size);
    assert_int_equal(description_encode(&read, again), size);
    assert_memory_equal(bytes, again, size);
}

static void any_cut_or_change_to_a_description_is_seen_but_for_hops(void **state)
{
    (void)state;
    uint8_t bytes[DESCRIPTION_MAX] = {0};
    pq_info read;
    size_t size = description_encode(&sample, bytes);
    for (size_t at = 0; at < size; at++) {
        assert_int_equal(description_decode(bytes, at, &read), 0);
        bytes[at] ^= 1;
        assert_int_equal(description_decode(bytes, sizeof bytes, &read),
                         at == DESCRIPTION_HOPS_AT ? size : 0);
        bytes[at] ^= 1;
    }
}

static void an_id_takes_1_to_4095_bytes(void **state)
{
    (void)state;
    char id[PQ_ID_MAX + 2] = "";
    pq_info info = sample;
    info.id = id;
    assert_int_equal(description_check(&info, NULL), PQ_INVALID);
    memset(id, 'x', PQ_ID_MAX);
    assert_int_equal(description_check(&info, NULL), PQ_OK);
    id[PQ_ID_MAX] = 'x';
    assert_int_equal(description_check(&info, NULL), PQ_INVALID);
}

static void attributes_are_found_by_their_whole_key(void **state)
{
    (void)state;
    int64_t value;
    assert_true(attribute_number(&sample, "mode", &value) && value == 0640);
    assert_true(attribute_number(&sample, "mtime", &value) && value == -5);
    assert_false(attribute_number(&sample, "format", &value));
    assert_false(attribute_number(&sample, "mod", &value));
    struct stat file = {.st_mode = S_IFREG | S_ISUID | 0755, .st_mtim = {2, 3007}};
    assert_string_equal(attributes_of_file(&file, privacy_of_folder((privacy){0}, 0750)).text,
                        "mtime=2000003\nmode=0750\nns=7\nno-others=1\n");
}

static void a_gap_reads_back_and_any_change_is_seen_but_for_hops(void **state)
{
    (void)state;
    pq_gap gap = {.count = 1204,
                  .from = DAY,
                  .to = 2 * DAY,
                  .reason = PQ_GAP_EVICTED,
                  .where = "hub%s"},
           read;
    uint8_t bytes[GAP_SIZE];
    gap_encode(&gap, bytes);
    assert_true(gap_decode(bytes, &read));
    assert_string_equal(gap_show(&read).text,
                        "up to 1,204 products from 1970-01-02T00:00:00Z to 1970-01-03T00:00:00Z "
                        "were evicted from the queue at hub%s before being read");
    for (size_t at = 0; at < GAP_SIZE; at++) {
        bytes[at] ^= 1;
        assert_int_equal(gap_decode(bytes, &read), at == DESCRIPTION_HOPS_AT);
        bytes[at] ^= 1;
    }
}

static void a_reason_from_a_later_version_is_still_a_loss(void **state)
{
    (void)state;
    assert_string_equal(gap_reason_name(200), "unknown");
    assert_string_equal(gap_show(&(pq_gap){.reason = 200}).text,
                        "products were lost at this relay");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_checksum_is_xxh3_whole_or_in_pieces),
        cmocka_unit_test(a_description_reads_back),
        cmocka_unit_test(any_cut_or_change_to_a_description_is_seen_but_for_hops),
        cmocka_unit_test(an_id_takes_1_to_4095_bytes),
        cmocka_unit_test(attributes_are_found_by_their_whole_key),
        cmocka_unit_test(a_gap_reads_back_and_any_change_is_seen_but_for_hops),
        cmocka_unit_test(a_reason_from_a_later_version_is_still_a_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
