#include "base/alloc.h"
#include "base/units.h"
#include "cli/common/walk.h"
#include "pq/upkeep.h"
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
    chosen list = {0};
    product_walk walk = {.visit = choose, .context = &list};
    int status = walk_open(args, &walk);
    if (status == EXIT_DONE && (status = walk_run(&walk)) == EXIT_DONE)
        status = delete_chosen(args, walk.queue, &list);
    walk_close(&walk);
    free(list.seqs);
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
