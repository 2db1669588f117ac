#include "queue_kit.h"

#include "base/clock.h"
#include "product/cutter.h"
#include "relay/filing/assembly/assembler.h"
#include "relay/filing/assembly/run_file.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

enum { CUT = 100, PIECES = 5, SIZE = CUT * PIECES };

typedef struct cut_file {
    char content[SIZE];
    uint8_t descriptions[PIECES][DESCRIPTION_MAX];
    pq_product pieces[PIECES];
} cut_file;

static char directory[4096];
static assembler *runs;
static uint64_t seq, gaps;
static cut_file one, other;

/* Its bytes are 'a' before `from`, and `letter` after. */
static void cut_up(cut_file *file, const char *id, const char *origin, size_t from, char letter)
{
    memset(file->content, 'a', SIZE);
    memset(file->content + from, letter, SIZE - from);
    pq_info info = {.id = id,
                    .feed = "muser.raw",
                    .created = 5,
                    .origin = origin,
                    .attributes = "",
                    .size = SIZE,
                    .version = 7};
    cutter *cutting;
    assert_ok(cutter_new(&info, CUT_NEW, CUT, &cutting, NULL));
    for (size_t i = 0; i < PIECES; i++) {
        file->pieces[i].content = file->content + i * CUT;
        cutter_begin(cutting);
        cutter_add(cutting, file->pieces[i].content, CUT);
        assert_ok(cutter_end(cutting, NULL));
        description_decode(file->descriptions[i],
                           description_encode(&cutting->info, file->descriptions[i]),
                           &file->pieces[i].info);
    }
    cutter_free(cutting);
}

static void count_gap(void *context, const pq_gap *gap)
{
    (void)context;
    gaps += gap->count;
}

static void restart(void)
{
    assembler_free(runs);
    runs = assembler_new(
        &(assembler_options){.directory = directory, .owner = "test", .report_gap = count_gap});
}

static glob_t list(const char *suffix)
{
    char pattern[sizeof directory + 64];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/.pqrelay-runs-*/????????????????%s", directory, suffix);
    glob(pattern, 0, NULL, &found);
    return found;
}

static size_t runs_on_disk(void)
{
    glob_t found = list("");
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static int set_up(void **state)
{
    (void)state;
    snprintf(directory, sizeof directory, "%s", kit_path("runs-XXXXXX"));
    gaps = 0;
    cut_up(&one, "scan", "dish", 0, 'a');
    cut_up(&other, "scan", "dish", 2 * (size_t)CUT, 'b');
    int made = mkdtemp(directory) ? 0 : -1;
    restart();
    return made;
}

static int tear_down(void **state)
{
    (void)state;
    assembler_free(runs);
    runs = NULL;
    return 0;
}

/* Gives the pieces that the digits name. True if the last of them made this very file whole. */
static bool give(cut_file *file, const char *digits)
{
    pq_status status = PQ_AGAIN;
    assembled whole = {0};
    for (; *digits; digits++) {
        assert_int_equal(status, PQ_AGAIN);
        pq_product *piece = &file->pieces[*digits - '0'];
        piece->seq = ++seq;
        status = assembler_take(runs, piece, &whole, &(pq_error){0});
    }
    if (status == PQ_AGAIN)
        return false;
    assert_ok(status);
    char content[SIZE + 1];
    FILE *in = fopen(whole.path, "r");
    assert_int_equal(fread(content, 1, sizeof content, in), SIZE);
    fclose(in);
    assert_memory_equal(content, file->content, SIZE);
    return true;
}

static void a_hole_is_filled_after_the_last_segment_and_a_restart(void **state)
{
    (void)state;
    assert_false(give(&one, "013314"));
    assert_ok(assembler_sync(runs, NULL));
    restart();
    run_progress progress;
    assert_true(assembler_next(runs, &(size_t){0}, &progress));
    assert_true(progress.has_hole && progress.bytes == SIZE - CUT && progress.total == SIZE);
    assert_true(give(&one, "2"));
    restart();
    assert_ok(assembler_take(runs, &one.pieces[2], &(assembled){0}, NULL));
    assembler_release(runs, seq - 1);
    assert_int_equal(runs_on_disk(), 1);
    assembler_release(runs, seq);
    assert_int_equal(runs_on_disk() + gaps, 0);
}

static void another_content_fills_no_hole(void **state)
{
    (void)state;
    assert_false(give(&one, "0134"));
    assert_false(give(&other, "234"));
    assert_true(give(&one, "2"));
}

static void another_content_takes_over_a_run_that_has_not_ended(void **state)
{
    (void)state;
    assert_false(give(&one, "0123"));
    assert_true(give(&other, "234"));
}

static void a_whole_that_fails_its_checksum_is_a_gap(void **state)
{
    (void)state;
    one.content[CUT] = 'z';
    assert_false(give(&one, "01234"));
    assert_int_equal(gaps, 1);
    assert_int_equal(runs_on_disk(), 0);
}

static void a_torn_save_leaves_the_one_before(void **state)
{
    (void)state;
    for (const char *const *piece = (const char *const[]){"0", "1", "2", NULL}; *piece; piece++) {
        give(&one, *piece);
        assert_ok(assembler_sync(runs, NULL));
    }
    glob_t found = list(RUN_STATE_SUFFIX);
    assert_int_equal(truncate(found.gl_pathv[0], 20000), 0);
    globfree(&found);
    restart();
    assert_false(give(&one, "34"));
    assert_true(give(&one, "2"));
}

static void a_flood_is_bounded_and_displaces_only_itself(void **state)
{
    (void)state;
    give(&one, "0");
    for (int i = 0; i < 1100; i++) {
        char id[16];
        snprintf(id, sizeof id, "%d", i);
        cut_up(&other, id, "flood", 0, 'b');
        give(&other, "3");
    }
    assert_int_equal(runs_on_disk(), 1024);
    assert_int_equal(gaps, 1101 - 1024);
    assert_true(give(&one, "1234"));
}

static void a_wild_offset_costs_no_room_and_stops_nothing(void **state)
{
    (void)state;
    char line[SEGMENT_LINE_MAX];
    segment_write_line(&(pq_segment){.offset = UINT64_C(1) << 61, .run = {1}}, NULL, line);
    other.pieces[1].info.attributes = line;
    assert_false(give(&other, "1"));
    assert_int_equal(gaps + runs_on_disk(), 1); /* as the file system can have such a file or not */
    assert_true(give(&one, "01234"));
}

static void age_runs(int64_t by)
{
    assert_ok(assembler_sync(runs, NULL));
    glob_t found = list("");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        run_file file;
        assert_true(run_file_load(&file, strdup(found.gl_pathv[i]), NULL) && run_file_open(&file));
        file.state.touched -= by;
        assert_true(run_file_save(&file));
        run_file_close(&file);
    }
    globfree(&found);
    restart();
    assembler_expire(runs);
}

static void idle_runs_expire_sooner_with_a_hole(void **state)
{
    (void)state;
    cut_up(&other, "holed", "dish", 0, 'b');
    give(&one, "01");
    give(&other, "02");
    age_runs(2 * DAY - HOUR);
    assert_int_equal(gaps, 0);
    age_runs(2 * HOUR);
    run_progress progress;
    assert_true(assembler_next(runs, &(size_t){0}, &progress));
    assert_true(gaps == 1 && progress.is_idle && !progress.has_hole);
    age_runs(27 * DAY);
    assert_int_equal(gaps, 1);
    age_runs(DAY);
    assert_int_equal(gaps, 2);
    assert_int_equal(runs_on_disk(), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_hole_is_filled_after_the_last_segment_and_a_restart),
        TEST(another_content_fills_no_hole),
        TEST(another_content_takes_over_a_run_that_has_not_ended),
        TEST(a_whole_that_fails_its_checksum_is_a_gap),
        TEST(a_torn_save_leaves_the_one_before),
        TEST(a_flood_is_bounded_and_displaces_only_itself),
        TEST(a_wild_offset_costs_no_room_and_stops_nothing),
        TEST(idle_runs_expire_sooner_with_a_hole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
