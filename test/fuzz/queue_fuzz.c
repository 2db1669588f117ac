/* Damages a queue that has one of everything, then opens, reads and fills it. It may be refused;
 * otherwise no wrong byte is served, and it works afterwards. The input's first byte says whether
 * the damage comes while the file is open, after a crash, or after a clean close; then each four
 * bytes are a place, an operation and a value. */
#include "fuzz.h"

#include "../unit/queue_kit.h"
#include "pq/gap_log.h"
#include "pq/reserved.h"

#include <assert.h>

enum { WHILE_OPEN, AFTER_CRASH, AFTER_CLOSE, OCCASIONS };

static pq *original;
static image images[OCCASIONS];

enum { RUN_NUMBER = 23, RUN_SIZE = 150 };

static void insert_run(pq *queue)
{
    sample *file = sample_of(RUN_NUMBER, RUN_SIZE);
    cutter *cutting;
    pq_draft *draft;
    assert_ok(cutter_new(&file->info, CUT_NEW, 64, &cutting, NULL));
    while (!cutting->final) {
        cutter_begin(cutting);
        assert_ok(pq_reserve_segment(queue, cutting, &draft, NULL));
        assert_ok(pq_write(draft, file->content + cutting->done, cutting->info.size, NULL));
        assert_ok(pq_commit(draft, NULL, NULL));
    }
    cutter_free(cutting);
}

static bool is_right(const pq_product *product, pq_run *run)
{
    pq_segment segment;
    if (!pq_segment_of(&product->info, &segment))
        return sample_matches(product);
    return segment.total == RUN_SIZE && pq_run_add(run, &segment, NULL) == PQ_OK &&
           memcmp(product->content, sample_of(RUN_NUMBER, RUN_SIZE)->content + segment.offset,
                  segment.size) == 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    pq *queue = kit_create("original", (pq_limits){.size = 4096, .slots = 16, .history = 8});
    uint8_t description[DESCRIPTION_MAX];
    uint64_t seq = 19, deleted;
    pq_cursor *link;
    pq_draft *draft;
    for (uint64_t n = 1; n <= 20; n++)
        assert_ok(kit_insert(queue, n, n * 37 % 200));
    insert_run(queue);
    assert_ok(pq_delete(queue, &seq, 1, false, &deleted, NULL));
    assert_ok(pq_arrive_gap(queue, &(pq_gap){.id = {1}, .reason = PQ_GAP_EVICTED}, "link", NULL));
    assert_ok(pq_cursor_declare(queue, PQ_CURSOR_INBOUND, "link", NULL, 0, NULL));
    assert_ok(pq_cursor_open(queue, PQ_CURSOR_INBOUND, "link", &link, NULL));
    assert_ok(
        pq_arrive_start(queue, link, description, kit_describe(21, 99, description), &draft, NULL));
    pq_draft_park(draft);
    pq_cursor_close(link);
    assert_ok(kit_insert(queue, 22, 50));
    assert_ok(
        pq_cursor_declare(queue, PQ_CURSOR_FILING, "store", &(pq_hold){true, 999, 1}, 0, NULL));
    image_take(queue, &images[WHILE_OPEN]);
    images[AFTER_CRASH] = images[WHILE_OPEN];
    pq_close(queue);
    original = kit_open("original");
    image_take(original, &images[AFTER_CLOSE]);
    return 0;
}

static void damage(image *copy, const uint8_t *edits, size_t size)
{
    size_t end = image_size(original) - sizeof(uint64_t);
    for (; size >= 4; size -= 4, edits += 4) {
        uint8_t *place = copy->bytes + load16(edits) % end,
                *word = place - (place - copy->bytes) % 8;
        if (edits[2] % 4 == 0)
            *place ^= edits[3];
        else if (edits[2] % 4 == 1)
            store64(word, (uint64_t)(int8_t)edits[3]);
        else if (edits[2] % 4 == 2)
            store64(word, load64(word) + (uint64_t)(int8_t)edits[3]);
        else
            memset(place, edits[3], MIN(edits[2], end - (size_t)(place - copy->bytes)));
    }
}

static void inspect(pq *queue)
{
    static pq_gap_entry gaps[PQ_GAP_LOG];
    pq_cursor_state *cursors;
    pq_cursor *link;
    pq_draft *draft;
    pq_reader *reader;
    pq_product product;
    pq_stats stats;
    size_t count;
    pq_stat(queue, &stats, NULL);
    pq_gap_list(queue, gaps, &count, NULL);
    if (pq_cursor_list(queue, &cursors, &count, NULL) == PQ_OK)
        free(cursors);
    if (pq_cursor_open(queue, PQ_CURSOR_INBOUND, "link", &link, NULL) == PQ_OK) {
        if (pq_draft_resume(link, &draft, NULL) == PQ_OK)
            pq_abort(draft);
        pq_cursor_close(link);
    }
    if (pq_reader_open(queue, NULL, NULL, 0, &reader, NULL) != PQ_OK)
        return;
    pq_run run = {0};
    pq_reader_accept_segments(reader);
    for (pq_status status;
         (status = pq_read(reader, &product, NULL, NULL)) == PQ_OK || status == PQ_GAP;)
        assert(status == PQ_GAP || is_right(&product, &run));
    pq_reader_close(reader);
}

static void use(pq *queue)
{
    uint64_t checked;
    inspect(queue);
    for (uint64_t n = 100; n < 108; n++)
        (n % 2 ? kit_insert : kit_arrive)(queue, n, 600);
    inspect(queue);
    pq_verify(queue, NULL, NULL, &checked, NULL);
    pq_close(queue);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static image copy;
    if (size == 0)
        return 0;
    int occasion = data[0] % OCCASIONS;
    pq *queue = NULL;
    copy = images[occasion];
    image_write(original, &copy, "damaged");
    if (occasion == WHILE_OPEN)
        queue = kit_open("damaged");
    damage(&copy, data + 1, size - 1);
    image_write(original, &copy, "damaged");
    if (queue)
        use(queue);
    pq_status status = pq_open(kit_path("damaged"), &(pq_options){.no_wait = true}, &queue, NULL);
    assert(status == PQ_OK || status == PQ_DAMAGED);
    if (status != PQ_OK)
        return 0;
    use(queue);
    queue = kit_open("damaged");
    uint64_t checked;
    status = pq_verify(queue, NULL, NULL, &checked, NULL);
    assert(status == PQ_OK);
    pq_close(queue);
    return 0;
}
