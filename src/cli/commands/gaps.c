#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/queue_options.h"
#include "product/gap.h"
#include "relay/status/json.h"

#include <stdlib.h>

static const cli_option options[] = {
    {"json", 0, NULL, "one JSON object a line"},
    {0},
};

static void print_line(const pq_gap_entry *entry)
{
    char who[4 * sizeof entry->who], story[4 * sizeof(gap_text)];
    printf("%s  %-8s  %s: %s\n", show_time(entry->logged).text, gap_reason_name(entry->gap.reason),
           text_escape(who, sizeof who, entry->who),
           text_escape(story, sizeof story, gap_show(&entry->gap).text));
}

static int run(const cli_args *args)
{
    pq *queue;
    int status = cli_open_queue(args, true, &queue);
    if (status != EXIT_DONE)
        return status;
    pq_gap_entry *entries = must_alloc(PQ_GAP_LOG, sizeof *entries);
    size_t count = 0;
    pq_error error;
    if (pq_gap_list(queue, entries, &count, &error) != PQ_OK)
        status = cli_fail(&error);
    pq_close(queue);
    for (size_t i = 0; i < count; i++) {
        if (cli_flag(args, "json"))
            json_print_line(json_of_gap(&entries[i]));
        else
            print_line(&entries[i]);
    }
    free(entries);
    return status;
}

const cli_command gaps_command = {
    .name = "gaps",
    .summary = "show the last 256 losses, here and upstream, oldest first",
    .example = "pqrelay gaps --config hub.conf",
    .options = {cli_queue_options, options},
    .run = run,
};
