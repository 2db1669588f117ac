#include "relay/watch/pending.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"

#include <search.h>
#include <stdlib.h>

void pending_init(pending *files, int64_t settle)
{
    *files = (pending){.delays = {[PENDING_CLOSED] = PENDING_QUIET,
                                  [PENDING_SETTLING] = MAX(settle, PENDING_QUIET),
                                  [PENDING_WRITING] = MAX(settle, 100 * MILLISECOND),
                                  [PENDING_FAULTY] = 5 * SECOND,
                                  [PENDING_UNFIT] = 10 * MINUTE}};
    for (size_t i = 0; i < PENDING_LINES; i++)
        TAILQ_INIT(&files->lines[i]);
}

void pending_clear(pending *files)
{
    tdestroy(files->by_path, free);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

pending_file *pending_find(const pending *files, const char *path)
{
    void *node = tfind((const void *)&path, &files->by_path, by_path);
    return node ? *(pending_file **)node : NULL;
}

static void join(pending *files, pending_file *file, pending_line line)
{
    file->line = line;
    file->due = clock_steady() + files->delays[line];
    TAILQ_INSERT_TAIL(&files->lines[line], file, link);
    files->counts[line]++;
}

static void leave(pending *files, pending_file *file)
{
    TAILQ_REMOVE(&files->lines[file->line], file, link);
    files->counts[file->line]--;
}

pending_file *pending_add(pending *files, const char *path, pending_line line)
{
    size_t size = strlen(path) + 1;
    pending_file *file = must_alloc(1, sizeof *file + size);
    file->path = memcpy(file + 1, path, size);
    pending_file **node = (pending_file **)tsearch(file, &files->by_path, by_path);
    if (!node)
        abort();
    if (*node != file) {
        free(file);
        leave(files, *node);
    }
    join(files, *node, line);
    return *node;
}

void pending_move(pending *files, pending_file *file, pending_line line)
{
    leave(files, file);
    join(files, file, line);
}

void pending_drop(pending *files, pending_file *file)
{
    leave(files, file);
    tdelete(file, &files->by_path, by_path);
    free(file);
}

int64_t pending_next_due(const pending *files)
{
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < PENDING_LINES; i++)
        if (files->counts[i])
            next = MIN(next, TAILQ_FIRST(&files->lines[i])->due);
    return next;
}

size_t pending_backlog(const pending *files)
{
    size_t count = 0;
    for (size_t i = 0; i < PENDING_UNFIT; i++)
        count += files->counts[i];
    return count;
}
