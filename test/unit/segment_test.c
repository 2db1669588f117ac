#include "queue_kit.h"

#include "base/checksum.h"
#include "pq/from_file.h"
#include "pq/lock/lock.h"
#include "pq/reserved.h"
#include "pq/sync/internal.h"

#include <fcntl.h>

enum { SIZE = 10000, MOST = 200 };

typedef struct piece {
    uint8_t description[DESCRIPTION_MAX];
    size_t description_size;
    pq_info info;
    pq_segment segment;
} piece;

typedef struct pieces {
    size_t count;
    piece of[MOST];
} pieces;

static uint8_t content[SIZE];

static pq_info new_file(void)
{
    for (size_t i = 0; i < SIZE; i++)
        content[i] = (uint8_t)(i * i >> 5);
    return (pq_info){.id = "scan",
                     .feed = "muser.raw",
                     .origin = "dish",
                     .attributes = "mode=0644\n",
                     .size = SIZE,
                     .created = 5,
                     .version = 7};
}

/* Appends to *out. Returns the last cutter_end()'s result. */
static pq_status cut(const pq_info *input, cutter_input kind, uint64_t size, pieces *out)
{
    cutter *cutting;
    pq_status status;
    assert_ok(cutter_new(input, kind, size, &cutting, NULL));
    do {
        cutter_begin(cutting);
        size_t reserved = description_size(&cutting->info);
        cutter_add(cutting, content + cutting->segment.offset, cutting->info.size);
        if ((status = cutter_end(cutting, NULL)) != PQ_OK)
            break;
        piece *made = &out->of[out->count++];
        made->description_size = description_encode(&cutting->info, made->description);
        assert_int_equal(description_decode(made->description, DESCRIPTION_MAX, &made->info),
                         reserved);
        assert_true(pq_segment_of(&made->info, &made->segment));
    } while (!cutting->final);
    cutter_free(cutting);
    return status;
}

static void a_relay_cuts_as_the_origin_would_and_the_last_describes_the_file(void **state)
{
    (void)state;
    static pieces origin, relay;
    pq_info file = new_file();
    hasher *hashing;
    assert_ok(cut(&file, CUT_NEW, 4096, &origin));
    assert_ok(hasher_new(&hashing, NULL));
    assert_ok(hasher_run(hashing, &file, content, NULL));
    hasher_free(hashing);
    assert_ok(cut(&file, CUT_DESCRIBED, 4096, &relay));
    assert_int_equal(relay.count, 3);
    for (size_t i = 0; i < 3; i++)
        assert_memory_equal(origin.of[i].description, relay.of[i].description, DESCRIPTION_MAX);

    uint8_t whole[DESCRIPTION_MAX], recovered[DESCRIPTION_MAX];
    pq_info last = pq_segment_file(&origin.of[2].info);
    description_encode(&last, recovered);
    assert_memory_equal(whole, recovered, description_encode(&file, whole));

    content[0] ^= 1;
    assert_int_equal(cut(&file, CUT_DESCRIBED, 4096, &relay), PQ_DAMAGED);
    assert_int_equal(relay.count, 5);
}

static void a_run_is_whole_in_any_order_however_it_was_cut_again(void **state)
{
    (void)state;
    static pieces all;
    pq_info file = new_file();
    cut(&file, CUT_NEW, 4096, &all);
    for (size_t i = 0; i < 3; i++)
        for (uint64_t size = 512; size <= 2048; size *= 2) {
            cut(&all.of[i].info, CUT_DESCRIBED, size, &all);
            assert_memory_equal(all.of[all.count - 1].info.signature, all.of[i].info.signature, 16);
        }
    unsigned seed = 1;
    for (int round = 0; round < 200; round++) {
        pq_run run = {0};
        bool had[SIZE] = {0};
        for (size_t bytes = 0; !pq_run_is_whole(&run);) {
            const pq_segment *one = &all.of[(size_t)rand_r(&seed) % all.count].segment;
            size_t before = bytes;
            for (size_t at = one->offset; at < one->offset + one->size; had[at++] = true)
                bytes += !had[at];
            assert_int_equal(pq_run_add(&run, one, NULL), bytes > before ? PQ_OK : PQ_DUPLICATE);
            assert_int_equal(run.bytes, bytes);
            assert_int_equal(pq_run_is_whole(&run), bytes == SIZE);
        }
    }
}

static void two_contents_are_never_joined_and_holes_are_bounded(void **state)
{
    (void)state;
    static pieces all, small;
    pq_info file = new_file();
    cut(&file, CUT_NEW, 4096, &all);
    content[5000] ^= 1;
    cut(&file, CUT_NEW, 4096, &all);
    for (int last_first = 0; last_first < 2; last_first++) {
        pq_run run = {0};
        assert_ok(pq_run_add(&run, &all.of[0].segment, NULL));
        assert_ok(pq_run_add(&run, &all.of[last_first ? 5 : 1].segment, NULL));
        assert_int_equal(pq_run_add(&run, &all.of[last_first ? 1 : 5].segment, NULL), PQ_INVALID);
        pq_segment overlap = all.of[2].segment;
        overlap.last = false;
        overlap.offset = run.spans[0].end - 100;
        overlap.size = 200;
        assert_int_equal(pq_run_add(&run, &overlap, NULL), PQ_INVALID);
    }
    cut(&file, CUT_NEW, 128, &small);
    pq_run run = {0};
    for (size_t i = 0; i <= PQ_RUN_SPANS; i++)
        assert_int_equal(pq_run_add(&run, &small.of[2 * i].segment, NULL),
                         i < PQ_RUN_SPANS ? PQ_OK : PQ_INVALID);
    assert_int_equal(pq_run_add(&run, &all.of[1].segment, NULL), PQ_INVALID);
}

#define ZEROS " 00000000000000000000000000000000"
#define ONES " 11111111111111111111111111111111"
#define LINKS ONES ONES ONES
#define HASHES " 1111111111111111" ONES ONES "11111111111111111111111111111111"

static bool decodes(const char *values, uint64_t size)
{
    char attributes[512];
    uint8_t description[DESCRIPTION_MAX];
    pq_info info = new_file();
    snprintf(attributes, sizeof attributes, "pqrelay.segment=%s", values);
    info.attributes = attributes;
    info.size = size;
    return description_decode(description, description_encode(&info, description), &info);
}

static void a_malformed_segment_is_no_description(void **state)
{
    (void)state;
    assert_true(decodes("0 0" ONES ZEROS ONES "\n", 10));
    assert_true(decodes("10 21" LINKS "\n", 10));
    assert_true(decodes("10 20" LINKS HASHES "\n", 10));
    assert_false(decodes("10 21" LINKS "\n", 0));
    const char *bad[] = {"",
                         "\n",
                         "10 21" LINKS,
                         "010 21" LINKS "\n",
                         "+10 21" LINKS "\n",
                         "-10 0" LINKS "\n",
                         "10  21" LINKS "\n",
                         "10 21" ONES ONES "\n",
                         "10 21" LINKS "1\n",
                         "10 21" LINKS " \n",
                         "10 20" LINKS "\n",
                         "10 21" LINKS HASHES "\n",
                         "10 19" LINKS HASHES "\n",
                         "0 0" LINKS "\n",
                         "4611686018427387900 0" LINKS "\n",
                         "10 4611686018427387904" LINKS "\n",
                         "99999999999999999999999 0" LINKS "\n"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (decodes(bad[i], 10))
            fail_msg("accepted: %s", bad[i]);
}

static uint64_t format_of(const pq *queue)
{
    return ((const file_header *)queue->map)->identity.format;
}

/* How many segments a reader is given. Every file that ends must have these attributes. */
static size_t read_all(pq *queue, const char *attributes)
{
    pq_reader *reader;
    pq_product product;
    size_t segments = 0;
    assert_ok(pq_reader_new(queue, NULL, PQ_READ_SEGMENTS, &reader, NULL));
    while (pq_read(reader, &product, NULL, NULL) == PQ_OK) {
        segments += pq_segment_of(&product.info, NULL) != 0;
        assert_string_equal(pq_segment_file(&product.info).attributes, attributes);
    }
    pq_reader_close(reader);
    return segments;
}

static void attributes_cannot_forge_a_segment(void **state)
{
    (void)state;
    const char *forged[] = {"pqrelay.segment=10 0" LINKS "\n", "pqrelay.segment=junk\n"};
    for (size_t i = 0; i < COUNT_OF(forged); i++) {
        pq *queue = kit_create("forged", (pq_limits){.size = 64 * KIB});
        for (uint64_t split = 0; split < 2; split++) {
            pq_info info = new_file();
            pq_stream *stream;
            info.attributes = forged[i];
            assert_ok(pq_stream_open(queue, &info, split, &stream, NULL));
            assert_ok(pq_stream_write(stream, content, SIZE, NULL));
            assert_ok(pq_stream_commit(stream, NULL, NULL));
            info.version += 1 + (int64_t)split;
            assert_ok(pq_insert(queue, &info, content, NULL));
            assert_int_equal(read_all(queue, forged[i]), 3 * split);
            assert_int_equal(format_of(queue), 1 + split);
        }
        pq_close(queue);
    }
}

/* What a power cut is sure to leave is what the file had at a sync. */
static const pq *watched;
static bool synced_as_2_while_empty;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int fdatasync(int fd)
{
    if (watched && fd == watched->fd && format_of(watched) == 2 && !watched->index->slots_used)
        synced_as_2_while_empty = true;
    return 0;
}

static void every_way_in_first_syncs_the_queue_as_format_2(void **state)
{
    (void)state;
    static pieces run;
    pq_info file = new_file();
    cut(&file, CUT_NEW, 4096, &run);
    for (int way = 0; way < 3; way++) {
        pq *queue = kit_create("ways", (pq_limits){.size = 64 * KIB});
        pq_arrival arrival = {run.of[0].description, run.of[0].description_size, content, PQ_OK};
        pq_info list = {.id = "list", .attributes = RESERVED_PREFIX "other=1\n"};
        pq_draft *draft = NULL;
        assert_ok(sync_lock_for_change(queue, NULL)); /* so that no other sync is called for */
        queue_unlock(queue);
        watched = queue;
        synced_as_2_while_empty = false;
        assert_ok(way == 0   ? pq_arrive(queue, &arrival, 1, &(size_t){0}, NULL)
                  : way == 1 ? pq_insert_reserved(queue, &list, NULL, NULL, NULL)
                             : pq_arrive_start(queue, NULL, arrival.description,
                                               arrival.description_size, &draft, NULL));
        watched = NULL;
        assert_true(synced_as_2_while_empty);
        assert_string_equal(kit_contents(queue), "");
        assert_int_equal(read_all(queue, file.attributes), way == 0);
        pq_abort(draft);
        pq_close(queue);
    }
}

static void verify_checks_a_run_against_the_digest_of_its_file(void **state)
{
    (void)state;
    static pieces run;
    pq_info file = new_file();
    file.checksum = checksum_of(content, SIZE);
    file.digest[0] = 1;
    cut(&file, CUT_DESCRIBED, 4096, &run);
    pq *queue = kit_create("wrong", (pq_limits){.size = 64 * KIB});
    for (const piece *one = run.of; one < run.of + run.count; one++) {
        pq_arrival arrival = {one->description, one->description_size,
                              content + one->segment.offset, PQ_OK};
        assert_ok(pq_arrive(queue, &arrival, 1, &(size_t){0}, NULL));
    }
    assert_int_equal(pq_verify(queue, NULL, NULL, &(uint64_t){0}, NULL), PQ_DAMAGED);
    assert_int_equal(read_all(queue, file.attributes), 2);
    pq_close(queue);
}

static void a_stream_that_has_failed_cannot_be_committed(void **state)
{
    (void)state;
    pq *queue = kit_create("full", (pq_limits){.size = 6 * KIB, .max_product = 4 * KIB});
    pq_info info = {.id = "scan"};
    pq_stream *stream;
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_FILING, "store", &(pq_hold){true, 0, 0}, 0, NULL));
    assert_ok(pq_stream_open(queue, &info, 1, &stream, NULL));
    assert_int_equal(pq_stream_write(stream, content, SIZE, NULL), PQ_BUSY);
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_FILING, "store", &(pq_hold){0}, 0, NULL));
    assert_int_equal(pq_stream_commit(stream, NULL, NULL), PQ_INVALID);
    assert_int_equal(kit_stats(queue).inserted, 0);
    pq_close(queue);
}

static pq_status step_on(pq_file *file)
{
    pq_status status;
    while ((status = pq_file_step(file, NULL)) == PQ_AGAIN)
        continue;
    return status;
}

static void a_file_goes_on_after_no_room_and_after_a_restart(void **state)
{
    (void)state;
    struct stat status;
    pq_info info = new_file();
    int fd = open(kit_path("scan"), O_RDWR | O_CREAT, 0600);
    assert_true(write(fd, content, SIZE) == SIZE && fstat(fd, &status) == 0);
    pq *queue = kit_create("held", (pq_limits){.size = 6 * KIB, .max_product = 4 * KIB});
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_FILING, "store", &(pq_hold){true, 0, 0}, 0, NULL));
    pq_file first = {
        .queue = queue, .fd = fd, .status = &status, .info = info, .may_cut = true, .split = 1};
    assert_int_equal(step_on(&first), PQ_BUSY);
    assert_in_range(first.committed, 1024, 5 * 1024);
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_FILING, "store", &(pq_hold){0}, 0, NULL));

    pq *other = kit_create("other", (pq_limits){.size = 64 * KIB, .max_product = 4 * KIB});
    pq_file second = {.queue = other,
                      .fd = fd,
                      .status = &status,
                      .info = info,
                      .may_cut = true,
                      .split = 1,
                      .resume = first.committed};
    assert_ok(step_on(&first));
    assert_ok(step_on(&second));
    assert_int_equal(read_all(other, info.attributes), 10 - second.resume / 1024);
    assert_int_equal(first.info.checksum, checksum_of(content, SIZE));
    assert_memory_equal(first.info.signature, second.info.signature, PQ_SIGNATURE_SIZE);
    assert_int_equal(pq_seq_of(queue, other->slots[second.seq - 1].signature), first.seq);
    pq_close(queue);
    pq_close(other);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_relay_cuts_as_the_origin_would_and_the_last_describes_the_file),
        cmocka_unit_test(a_run_is_whole_in_any_order_however_it_was_cut_again),
        cmocka_unit_test(two_contents_are_never_joined_and_holes_are_bounded),
        cmocka_unit_test(a_malformed_segment_is_no_description),
        cmocka_unit_test(attributes_cannot_forge_a_segment),
        cmocka_unit_test(every_way_in_first_syncs_the_queue_as_format_2),
        cmocka_unit_test(verify_checks_a_run_against_the_digest_of_its_file),
        cmocka_unit_test(a_stream_that_has_failed_cannot_be_committed),
        cmocka_unit_test(a_file_goes_on_after_no_room_and_after_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
