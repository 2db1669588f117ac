#include "queue_kit.h"

#include "base/io.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>

static uint8_t byte_of(uint64_t n, uint64_t at)
{
    return (uint8_t)(n * 131 + at * 7 + (at >> 8));
}

sample *sample_of(uint64_t n, uint64_t size)
{
    static sample made;
    assert_true(size <= SAMPLE_MAX);
    snprintf(made.id, sizeof made.id, "p%06" PRIu64, n);
    made.info = (pq_info){.id = made.id,
                          .feed = n % 2 ? "test.odd" : "test.even",
                          .origin = "here",
                          .attributes = "",
                          .size = size,
                          .number = n,
                          .created = 1,
                          .version = 1};
    for (uint64_t at = 0; at < size; at++)
        made.content[at] = byte_of(n, at);
    return &made;
}

bool sample_matches(const pq_product *product)
{
    for (uint64_t at = 0; at < product->info.size; at++)
        if (((const uint8_t *)product->content)[at] != byte_of(product->info.number, at))
            return false;
    return strtoull(product->info.id + 1, NULL, 10) == product->info.number;
}

pq_status kit_insert(pq *queue, uint64_t n, uint64_t size)
{
    sample *made = sample_of(n, size);
    return pq_insert(queue, &made->info, made->content, NULL);
}

size_t kit_describe(uint64_t n, uint64_t size, uint8_t description[DESCRIPTION_MAX])
{
    static hasher *hashing;
    if (!hashing)
        assert_ok(hasher_new(&hashing, NULL));
    sample *made = sample_of(n, size);
    assert_ok(hasher_run(hashing, &made->info, made->content, NULL));
    return description_encode(&made->info, description);
}

pq_status kit_arrive(pq *queue, uint64_t n, uint64_t size)
{
    uint8_t description[DESCRIPTION_MAX];
    size_t length = kit_describe(n, size, description), done;
    pq_arrival arrival = {description, length, sample_of(n, size)->content, PQ_OK};
    pq_status status = pq_arrive(queue, &arrival, 1, &done, NULL);
    return status == PQ_OK ? arrival.status : status;
}

static char folder[] = "/dev/shm/pqrelay-test-XXXXXX";

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

const char *kit_path(const char *name)
{
    static char paths[4][128];
    static unsigned calls;
    if (calls == 0) {
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    char *path = paths[calls++ % COUNT_OF(paths)];
    snprintf(path, sizeof paths[0], "%s/%s", folder, name);
    return path;
}

pq *kit_open(const char *name)
{
    pq *queue = NULL;
    pq_error error;
    if (pq_open(kit_path(name), &(pq_options){.no_wait = true}, &queue, &error) != PQ_OK)
        fail_msg("%s", error.message);
    return queue;
}

pq *kit_create(const char *name, pq_limits limits)
{
    unlink(kit_path(name));
    assert_ok(pq_create(kit_path(name), &limits, NULL));
    return kit_open(name);
}

pq_stats kit_stats(pq *queue)
{
    pq_stats stats;
    assert_ok(pq_stat(queue, &stats, NULL));
    return stats;
}

const char *kit_story(pq_reader *reader)
{
    static char story[16384];
    size_t length = 0;
    story[1] = '\0';
    for (;;) {
        pq_product product;
        pq_gap gap;
        pq_status status = pq_read(reader, &product, &gap, NULL);
        if (status == PQ_END)
            return story + 1;
        assert_true(length + 64 < sizeof story);
        if (status == PQ_GAP) {
            length += (size_t)sprintf(story + length, " %s:%" PRIu64, gap_reason_name(gap.reason),
                                      gap.count);
            continue;
        }
        assert_ok(status);
        assert_true(sample_matches(&product));
        length += (size_t)sprintf(story + length, " %" PRIu64, product.info.number);
    }
}

const char *kit_contents(pq *queue)
{
    pq_reader *reader;
    assert_ok(pq_reader_open(queue, NULL, NULL, 0, &reader, NULL));
    const char *story = kit_story(reader);
    pq_reader_close(reader);
    return story;
}

enum { PARTS = 8 };

static extent part_of(const pq *queue, int part)
{
    const file_sections *at = &queue->sections;
    const extent parts[PARTS] = {
        {0, sizeof(file_header)},
        {at->runtime, SECTOR},
        {at->cursors, 2 * sizeof(file_cursor)},
        {at->gaps, 4 * sizeof(file_gap)},
        {at->slots, round_up(queue->limits.slots * sizeof(slot), SECTOR)},
        {at->history, round_up(queue->limits.history * PQ_SIGNATURE_SIZE, SECTOR)},
        {at->index, round_up(queue->identity.index_size, SECTOR)},
        {at->data, round_up(queue->limits.size, SECTOR)}};
    return parts[part];
}

size_t image_size(const pq *queue)
{
    size_t size = 0;
    for (int part = 0; part < PARTS; part++)
        size += part_of(queue, part).length;
    assert_true(size <= sizeof(image));
    return size;
}

void image_take(const pq *queue, image *copy)
{
    uint8_t *to = copy->bytes;
    for (int part = 0; part < PARTS; part++)
        to = mempcpy(to, queue->map + part_of(queue, part).offset, part_of(queue, part).length);
}

bool image_is_current(const pq *queue, const image *copy)
{
    const uint8_t *from = copy->bytes;
    for (int part = 0; part < PARTS; from += part_of(queue, part++).length)
        if (memcmp(from, queue->map + part_of(queue, part).offset, part_of(queue, part).length) !=
            0)
            return false;
    return true;
}

void image_write(const pq *queue, const image *copy, const char *name)
{
    int fd = open(kit_path(name), O_WRONLY | O_CREAT, 0600);
    assert_int_equal(ftruncate(fd, (off_t)queue->sections.end), 0);
    const uint8_t *from = copy->bytes;
    for (int part = 0; part < PARTS; from += part_of(queue, part++).length)
        assert_true(pwrite_all(fd, from, part_of(queue, part).length, part_of(queue, part).offset));
    close(fd);
}
