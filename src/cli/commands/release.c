#include "base/text.h"
#include "base/units.h"
#include "cli/common/cursors.h"

#include <stdio.h>

/* A position that has lost its line takes room in the queue, even without a hold. */
static bool can_release(const config *settings, const pq_cursor_state *cursor)
{
    return cursor->hold.held || !config_line_of_cursor(settings, cursor);
}

static pq_status release_one(const cli_cursors *cursors, const pq_cursor_state *cursor,
                             pq_error *error)
{
    pq *queue = cursors->queue;
    bool has_line = config_line_of_cursor(cursors->settings, cursor);
    pq_gap gap = {0};
    pq_status status = PQ_OK;
    if (cursor->hold.held)
        status = pq_cursor_release(queue, cursor->kind, cursor->name, &gap, error);
    if (status == PQ_OK && !has_line)
        status = pq_cursor_remove(queue, cursor->kind, cursor->name, error);
    if (status == PQ_BUSY)
        error_prefix(error, "the running relay still uses it; reload, and release it again");
    if (status == PQ_OK)
        status = pq_sync(queue, error);
    char name[4 * sizeof cursor->name];
    if (status == PQ_OK)
        printf("%s: released %s product%s; %s\n", text_escape(name, sizeof name, cursor->name),
               show_count(gap.count).text, gap.count == 1 ? "" : "s",
               has_line ? "the hold goes on for later ones" : "it has no line, and is now gone");
    return status;
}

static int release(const cli_args *args)
{
    cli_cursors cursors;
    int status = cli_find_cursors(args, can_release, "hold", &cursors);
    pq_error error;
    for (size_t i = 0; i < cursors.count && status == EXIT_DONE; i++)
        if (release_one(&cursors, &cursors.found[i], &error) != PQ_OK)
            status = cli_fail(&error);
    cli_close_cursors(&cursors);
    return status;
}

const cli_command release_command = {
    .name = "release",
    .operands = "[CONFIG] NAME",
    .summary = "let go of what is held for NAME, as a gap",
    .details = "The hold goes on for later products if its line is still in the config, and ends\n"
               "if not. NAME is as \"pqrelay status\" shows it, or a line's name=, host or path.",
    .example = "pqrelay release hub.conf centre-b",
    .least = 1,
    .most = 2,
    .run = release,
};
