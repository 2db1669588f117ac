#include "relay/watch/waiting.h"

#include "base/alloc.h"
#include "base/bytes.h"

#include <stdlib.h>

/* A file is waited for too long if it is open but idle for IDLE, or never comes to rest. */
#define IDLE (10 * SECOND)
#define RESTLESS HOUR

static bool is_overdue(const source *from, const pending_file *file, int64_t now)
{
    int64_t allowed = MAX(from->options->settle, from->options->quiet);
    int64_t written =
        file->looked_at ? file->unchanged : file->due - from->waiting.delays[file->line];
    if (file->line == PENDING_WRITING && now - written > IDLE)
        return true;
    return now - file->since - RESTLESS > allowed;
}

static void publish_unfinished(source *from)
{
    static const pending_line lines[] = {PENDING_WRITING, PENDING_SETTLING, PENDING_QUIETING};
    int64_t now = clock_steady();
    const pending_file *named = NULL;
    uint64_t overdue = 0;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        for (const pending_file *file = TAILQ_FIRST(&from->waiting.lines[lines[i]]); file;
             file = TAILQ_NEXT(file, link)) {
            bool late = is_overdue(from, file, now);
            if (!named || (late && !overdue) || (late == !!overdue && file->since < named->since))
                named = file;
            overdue += late;
        }
    }
    char *text =
        named ? must_format("%s, which %s", source_show(from, named->path).text,
                            named->line == PENDING_WRITING ? "is open for writing"
                                                           : "has not been left alone long enough")
              : NULL;
    board_set_awaited(from->self->row, text ? text : "");
    from->self->row->files_overdue = overdue;
    free(text);
}

void waiting_publish(source *from)
{
    const pending_file *faulty = TAILQ_FIRST(&from->waiting.lines[PENDING_FAULTY]);
    if (faulty)
        board_set_error(from->self->row, "%s", faulty->fault);
    publish_unfinished(from);
}
