#include "cli/common/cursors.h"

#include "base/alloc.h"
#include "cli/common/queue_options.h"
#include "relay/common/log.h"

#include <stdlib.h>

static bool is_called(const config *settings, const pq_cursor_state *cursor, const char *name)
{
    for (size_t i = 0; i < settings->line_count; i++)
        if (config_line_has_cursor(&settings->lines[i], cursor->kind, cursor->name) &&
            config_line_is_called(&settings->lines[i], name))
            return true;
    return strcmp(cursor->name, name) == 0;
}

int cli_find_cursors(const cli_args *args, bool (*fit)(const config *, const pq_cursor_state *),
                     const char *what, cli_cursors *cursors)
{
    int last = cli_operand_count(args) - 1;
    const char *name = cli_operand(args, last);
    *cursors = (cli_cursors){
        .settings = config_load(config_path(last ? cli_operand(args, 0) : NULL), &(findings){0})};
    if (!cursors->settings)
        return EXIT_USAGE;
    pq_error error;
    size_t count, size;
    if (cli_open_path(cursors->settings->queue, false, &cursors->queue, &error) != PQ_OK ||
        pq_cursor_list(cursors->queue, &cursors->found, &count, &error) != PQ_OK)
        return cli_fail(&error);

    char *others;
    FILE *list = must_open_text(&others, &size);
    for (const pq_cursor_state *cursor = cursors->found; cursor < cursors->found + count;
         cursor++) {
        if (!fit(cursors->settings, cursor))
            continue;
        fprintf(list, "%s\"%s\"", ftell(list) ? ", " : "", cursor->name);
        if (is_called(cursors->settings, cursor, name))
            memmove(&cursors->found[cursors->count++], cursor, sizeof *cursor);
    }
    fclose(list);
    if (!cursors->count)
        log_error("no %s is called \"%s\"; this relay has %s", what, name, size ? others : "none");
    free(others);
    return cursors->count ? EXIT_DONE : EXIT_FAILED;
}

void cli_close_cursors(cli_cursors *cursors)
{
    free(cursors->found);
    pq_close(cursors->queue);
    config_free(cursors->settings);
}
