#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/cursors.h"

#include <stdio.h>

static bool can_rewind(const config *settings, const pq_cursor_state *cursor)
{
    const config_line *line = config_line_of_cursor(settings, cursor);
    return line && (cursor->kind != PQ_CURSOR_SUBSCRIBER || line->protocol == PROTOCOL_NGAS);
}

static pq_status rewind_one(pq *queue, const pq_cursor_state *cursor, int64_t since,
                            pq_error *error)
{
    pq_status status = pq_cursor_ask_rewind(queue, cursor->kind, cursor->name, since, error);
    if (status == PQ_OK)
        status = pq_sync(queue, error);
    char name[4 * sizeof cursor->name];
    if (status == PQ_OK)
        printf("%s: goes back to %s%s\n", text_escape(name, sizeof name, cursor->name),
               show_time(since).text, cursor->open ? "" : " when it next runs");
    return status;
}

static int rewind_cursors(const cli_args *args)
{
    const char *time = cli_value(args, "since");
    int64_t since;
    pq_error error;
    if (!time)
        return cli_misuse(args, "say how far back, with --since T");
    if (parse_time(time, clock_wall(), &since, &error) != PQ_OK)
        return cli_misuse(args, "%s", error.message);
    cli_cursors cursors;
    int status = cli_find_cursors(args, can_rewind, "STORE, RULES or REQUEST", &cursors);
    for (size_t i = 0; i < cursors.count && status == EXIT_DONE; i++)
        if (rewind_one(cursors.queue, &cursors.found[i], since, &error) != PQ_OK)
            status = cli_fail(&error);
    cli_close_cursors(&cursors);
    return status;
}

static const cli_option options[] = {
    {"since", 0, "T", "go back to what was inserted at T (ISO 8601, or a duration ago)"},
    {0},
};

const cli_command rewind_command = {
    .name = "rewind",
    .operands = "[CONFIG] NAME",
    .summary = "make a STORE, RULES or REQUEST go over a time again",
    .details = "NAME is the line's name=, directory, rule file or host. Only what is still in the\n"
               "queue (for a REQUEST, the upstream's) can come again. It also takes a SEND\n"
               "to an NGAS, which makes a new version of each file.",
    .example = "pqrelay rewind centre.conf /archive --since 2h",
    .options = {options},
    .least = 1,
    .most = 2,
    .run = rewind_cursors,
};
