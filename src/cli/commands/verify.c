#include "base/units.h"
#include "cli/common/queue_options.h"
#include "pq/upkeep.h"
#include "relay/common/log.h"
#include "relay/status/json.h"

static const cli_option options[] = {
    {"json", 0, NULL, "print the result as JSON"},
    {0},
};

static void complain(void *context, const char *message)
{
    log_error("%s", message);
    json_array_append_new(context, json_of_text(message));
}

static int run(const cli_args *args)
{
    pq *queue;
    int status = cli_open_queue(args, true, &queue);
    if (status != EXIT_DONE)
        return status;
    json_t *faults = json_array();
    uint64_t checked;
    pq_error error;
    pq_status result = pq_verify(queue, complain, faults, &checked, &error);
    pq_close(queue);
    size_t count = json_array_size(faults);
    if (result != PQ_OK && !count)
        status = cli_fail(&error);
    else if (cli_flag(args, "json"))
        json_print_line(json_pack("{sosO}", "checked", json_of_count(checked), "faults", faults));
    else
        printf("%s checked, %s %s\n", show_count(checked).text,
               count ? show_count(count).text : "no", count == 1 ? "fault" : "faults");
    json_decref(faults);
    return count ? EXIT_FAILED : status;
}

const cli_command verify_command = {
    .name = "verify",
    .summary = "check a queue's indexes, and every product against its digest",
    .details =
        "It can run while the queue is in use. It names what is damaged and exits 1; such a\n"
        "product is dropped as a gap, and a damaged index is rebuilt.",
    .example = "pqrelay verify -q queue",
    .options = {cli_queue_options, options},
    .run = run,
};
