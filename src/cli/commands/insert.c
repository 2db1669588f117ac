#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "cli/common/paths.h"
#include "cli/common/queue_options.h"
#include "cli/insert/inserter.h"
#include "pq/inspect.h"
#include "product/feed.h"
#include "product/hasher.h"
#include "relay/status/json.h"

#include <stdlib.h>

static const cli_option options[] = {
    {"feed", 'f', "FEED", "the products' feed (default: EXP)"},
    {"id", 'p', "ID", "the id; for a folder or --chunk, how the ids begin"},
    {"number", 's', "NUMBER", "the source's own number for the first product (default: 0)"},
    {"digest", 0, "KIND", "sha256 (default) or md5"},
    {"signature", 0, "KIND", "what makes a duplicate: default, content or id"},
    {"created", 0, "T", "the creation time (default: now)"},
    {"origin", 0, "HOST", "where they come from (default: this host)"},
    PATHS_SPLIT_OPTION,
    {"chunk", 0, "SIZE", "cut stdin into products ID.0000000000, ID.0000000001..."},
    {"ldm-stream", 0, NULL, "read from stdin what LDM's PIPE -metadata writes"},
    {"no-wait", 0, NULL, "fail, rather than wait, when a hold leaves no room"},
    {"json", 0, NULL, "print the counts as JSON"},
    {0},
};

static pq_status parse_model(const cli_args *args, pq_info *model, pq_error *error)
{
    const char *number = cli_value(args, "number"), *digest = cli_value(args, "digest");
    const char *signing = cli_value(args, "signature"), *created = cli_value(args, "created");
    feed_name feed;
    *model = (pq_info){.id = cli_value(args, "id"),
                       .feed = cli_value(args, "feed"),
                       .origin = cli_value(args, "origin"),
                       .signing = cli_flag(args, "ldm-stream") ? PQ_SIGN_GIVEN : PQ_SIGN_DEFAULT};
    if (model->id && (!*model->id || strlen(model->id) > PQ_ID_MAX))
        return error_set(error, PQ_INVALID, "an id takes 1 to %d bytes", PQ_ID_MAX);
    if (model->origin && strlen(model->origin) > PQ_ORIGIN_MAX)
        return error_set(error, PQ_INVALID, "an origin takes at most %d bytes", PQ_ORIGIN_MAX);
    if ((model->feed && feed_parse(model->feed, &feed, error) != PQ_OK) ||
        (number && parse_count(number, &model->number, error) != PQ_OK) ||
        (digest && parse_digest_kind(digest, &model->digest_kind, error) != PQ_OK) ||
        (signing && parse_signing(signing, &model->signing, error) != PQ_OK) ||
        (created && parse_time(created, clock_wall(), &model->created, error) != PQ_OK))
        return PQ_INVALID;
    return PQ_OK;
}

static bool is_stdin(const char *path)
{
    return strcmp(path, "-") == 0;
}

static pq_status parse_source(const cli_args *args, uint64_t *chunk, pq_error *error)
{
    const char *size = cli_value(args, "chunk");
    bool stream = cli_flag(args, "ldm-stream");
    int count = cli_operand_count(args);
    if (size && stream)
        return error_set(error, PQ_INVALID, "--chunk and --ldm-stream exclude each other");
    if ((size || stream) && (count > 1 || (count && !is_stdin(cli_operand(args, 0)))))
        return error_set(error, PQ_INVALID,
                         "--chunk and --ldm-stream read stdin, and take no path");
    if (!size && !stream && !count)
        return error_set(error, PQ_INVALID, "expected a file, a folder, or - for stdin");
    if (size && parse_size(size, chunk, error) != PQ_OK)
        return PQ_INVALID;
    return size && !*chunk ? error_set(error, PQ_INVALID, "--chunk must be more than 0") : PQ_OK;
}

static void take_paths(const cli_args *args, inserter *in)
{
    const char *path;
    for (int i = 0; in->bar.enabled && (path = cli_operand(args, i)); i++)
        in->bar.total_bytes += is_stdin(path) ? 0 : paths_total(path);
    for (int i = 0; !in->halted && (path = cli_operand(args, i)); i++) {
        if (is_stdin(path))
            inserter_stdin(in);
        else
            inserter_path(in, path);
    }
}

static void take_all(const cli_args *args, inserter *in, uint64_t chunk)
{
    uint64_t most = pq_limits_of(in->queue).max_product;
    if (chunk > most)
        inserter_fail(in, "--chunk is too big: the queue's max-product is %s bytes",
                      show_count(most).text);
    else if (chunk)
        inserter_chunks(in, chunk);
    else if (cli_flag(args, "ldm-stream"))
        inserter_ldm_stream(in);
    else
        take_paths(args, in);
    progress_clear(&in->bar);
}

static int acknowledge(const cli_args *args, inserter *in)
{
    pq_error error;
    if (pq_sync(in->queue, &error) != PQ_OK)
        return cli_fail(&error);
    if (cli_flag(args, "json"))
        json_print_line(json_pack("{sososo}", "inserted", json_of_count(in->inserted), "duplicates",
                                  json_of_count(in->duplicates), "failed",
                                  json_of_count(in->failed)));
    else
        printf("%s inserted, %s duplicate%s, %s failed\n", show_count(in->inserted).text,
               show_count(in->duplicates).text, in->duplicates == 1 ? "" : "s",
               show_count(in->failed).text);
    return in->failed ? EXIT_FAILED : EXIT_DONE;
}

static int run(const cli_args *args)
{
    pq_info model;
    uint64_t chunk = 0, split;
    pq_error error;
    if (parse_model(args, &model, &error) != PQ_OK || parse_source(args, &chunk, &error) != PQ_OK ||
        paths_parse_split(args, &split, &error) != PQ_OK)
        return cli_misuse(args, "%s", error.message);
    pq *queue;
    int status = cli_open_queue(args, cli_flag(args, "no-wait"), &queue);
    if (status != EXIT_DONE)
        return status;
    inserter *in = must_alloc(1, sizeof *in);
    in->queue = queue;
    in->model = model;
    in->split = split;
    in->bar = progress_start(0);
    in->buffer = must_resize(NULL, INSERTER_BUFFER, 1);
    in->synced_at = clock_steady();
    take_all(args, in, chunk);
    status = acknowledge(args, in);
    pq_close(queue);
    free(in->buffer);
    free(in);
    return status;
}

const cli_command insert_command = {
    .name = "insert",
    .operands = "PATH...",
    .summary = "put files, folders or stdin (-) into a queue",
    .details =
        "A file's id is its path as given; in a folder, the path below that. A duplicate is\n"
        "counted, and is no error. Exit status 0 means that all of it is on disk.",
    .example = "pqrelay insert -q queue -f muser.raw /data/night1",
    .options = {cli_queue_options, options},
    .most = CLI_MANY,
    .run = run,
};
