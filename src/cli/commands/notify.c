#include "cli/common/listing.h"
#include "cli/common/queue_options.h"
#include "cli/common/remote.h"
#include "product/gap.h"
#include "relay/common/log.h"
#include "relay/status/json.h"

#include <stdio.h>

static pq_status print_text(void *context, const pq_product *product, pq_error *error)
{
    (void)context, (void)error;
    print_product(product);
    return PQ_OK;
}

static pq_status print_json(void *context, const pq_product *product, pq_error *error)
{
    (void)context, (void)error;
    json_print_line(json_of_product(product));
    return PQ_OK;
}

static void note_gap(void *missed, const pq_gap *gap)
{
    *(bool *)missed |= gap_is_missed(gap);
    fflush(stdout);
    log_warn("gap: %s", gap_show(gap).text);
}

static pq_status flush(void *context, pq_error *error)
{
    (void)context;
    return fflush(stdout) || ferror(stdout) ? error_system(error, "cannot write the output")
                                            : PQ_OK;
}

static int run(const cli_args *args)
{
    client_target peer;
    fetch_selection wanted;
    int status = cli_parse_peer(args, &peer);
    if (status == EXIT_DONE)
        status = cli_parse_fetch(args, &wanted);
    if (status != EXIT_DONE)
        return status;
    wanted.follow = !cli_flag(args, "once");
    cli_catch_stops(true);
    peer.stopped = cli_stopped;
    bool missed = false;
    fetch_hooks hooks = {.notice = cli_flag(args, "json") ? print_json : print_text,
                         .gap = note_gap,
                         .caught_up = flush,
                         .context = &missed};
    pq_error error;
    if (!cli_fetch_is_done(&wanted, link_fetch(&peer, &wanted, &hooks, &error)))
        return cli_fail(&error);
    return missed ? EXIT_FAILED : EXIT_DONE;
}

static const cli_option options[] = {
    {"once", 0, NULL, "show what it has now, and exit"},
    {"json", 0, NULL, "one JSON object a line, as list prints"},
    {0},
};

const cli_command notify_command = {
    .name = "notify",
    .operands = "HOST[:PORT]",
    .summary = "show what an upstream has, and then what it gets",
    .details = "Only descriptions travel, and no hold is moved. The relay needs an ALLOW line.",
    .example = "pqrelay notify hub.example.org -f 'muser.*' --since 10m",
    .options = {cli_select_options, options, cli_protocol_options, cli_remote_options},
    .least = 1,
    .most = 1,
    .run = run,
};
