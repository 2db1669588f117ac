#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/walk.h"
#include "pq/upkeep.h"
#include "product/segment.h"
#include "relay/common/log.h"
#include "relay/status/json.h"

#include <stdlib.h>

static const cli_option options[] = {
    {"force", 0, NULL, "delete products that are held, too"},
    {"json", 0, NULL, "print the count as JSON"},
    {0},
};

typedef struct chosen {
    uint64_t *seqs;
    size_t count, capacity;
    json_t *runs;    /* a set */
    size_t reserved; /* of the products */
} chosen;

static bool choose(void *context, pq_reader *reader, const pq_product *product)
{
    (void)reader;
    chosen *list = context;
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 1024;
        list->seqs = must_resize(list->seqs, list->capacity, sizeof *list->seqs);
    }
    list->seqs[list->count++] = product->seq;
    pq_segment segment;
    list->reserved += product_is_reserved(&product->info);
    char run[2 * PQ_SIGNATURE_SIZE + 1];
    if (pq_segment_of(&product->info, &segment))
        json_object_set_new(list->runs, hex_encode(run, segment.run, sizeof segment.run),
                            json_null());
    return true;
}

static int delete_chosen(const cli_args *args, pq *queue, const chosen *list)
{
    uint64_t deleted;
    pq_error error;
    pq_status status =
        pq_delete(queue, list->seqs, list->count, cli_flag(args, "force"), &deleted, &error);
    if (status == PQ_BUSY) {
        log_error("nothing was deleted: %s; add --force to delete them anyway", error.message);
        return EXIT_FAILED;
    }
    if (status != PQ_OK)
        return cli_fail(&error);
    deleted -= MIN(deleted, list->reserved - json_object_size(list->runs)); /* a run counts once */
    if (cli_flag(args, "json"))
        json_print_line(json_pack("{so}", "deleted", json_of_count(deleted)));
    else
        printf("%s deleted\n", show_count(deleted).text);
    return EXIT_DONE;
}

static bool says_something(const cli_args *args, const char *option)
{
    return cli_flag(args, option) && *cli_value(args, option);
}

static int run(const cli_args *args)
{
    if (!says_something(args, "feeds") && !says_something(args, "pattern") &&
        !says_something(args, "since") && !says_something(args, "until"))
        return cli_misuse(args,
                          "select what to delete with -f, -p, --since or --until (-f ANY is all)");
    chosen list = {.runs = json_object()};
    product_walk walk = {.reserved = true, .visit = choose, .context = &list};
    int status = walk_open(args, &walk);
    if (status == EXIT_DONE && (status = walk_run(&walk)) == EXIT_DONE)
        status = delete_chosen(args, walk.queue, &list);
    walk_close(&walk);
    free(list.seqs);
    json_decref(list.runs);
    return status;
}

const cli_command delete_command = {
    .name = "delete",
    .summary = "remove the selected products from a queue",
    .details = "Readers that have not yet had them are told of a gap.",
    .example = "pqrelay delete -q queue -p '^test/'",
    .options = {cli_queue_options, cli_select_options, options},
    .run = run,
};
