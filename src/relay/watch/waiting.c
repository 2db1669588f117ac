#include "relay/watch/waiting.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdlib.h>

/* A file is waited for too long if it is open but idle for IDLE, or never comes to rest. */
#define IDLE (10 * SECOND)
#define RESTLESS HOUR

static bool is_overdue(const watch_tree *tree, const pending_file *file, int64_t now)
{
    int64_t allowed = MAX(tree->options->settle, tree->options->quiet);
    int64_t written =
        file->looked_at ? file->unchanged : file->due - tree->waiting.delays[file->line];
    if (file->line == PENDING_WRITING && now - written > IDLE)
        return true;
    return now - file->since - RESTLESS > allowed;
}

static void publish_unfinished(watch_tree *tree)
{
    static const pending_line lines[] = {PENDING_WRITING, PENDING_SETTLING, PENDING_QUIETING};
    int64_t now = clock_steady();
    const pending_file *named = NULL;
    uint64_t overdue = 0;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        for (const pending_file *file = TAILQ_FIRST(&tree->waiting.lines[lines[i]]); file;
             file = TAILQ_NEXT(file, link)) {
            bool late = is_overdue(tree, file, now);
            if (!named || (late && !overdue) || (late == !!overdue && file->since < named->since))
                named = file;
            overdue += late;
        }
    }
    char *text =
        named ? must_format("%s, which %s", tree_show(tree, named->path).text,
                            named->line == PENDING_WRITING ? "is open for writing"
                                                           : "has not been left alone long enough")
              : NULL;
    counters_set_awaited(tree->self->row, text ? text : "");
    tree->self->row->files_overdue = overdue;
    free(text);
}

void waiting_publish(watch_tree *tree)
{
    const pending_file *faulty = TAILQ_FIRST(&tree->waiting.lines[PENDING_FAULTY]);
    if (faulty)
        row_set_error(tree->self->row, "%s", faulty->fault);
    publish_unfinished(tree);
}
