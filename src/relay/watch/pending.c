#include "relay/watch/pending.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/clock.h"

#include <search.h>
#include <stdlib.h>

void pending_init(pending *files, int64_t settle, int64_t quiet)
{
    *files = (pending){.delays = {[PENDING_CLOSED] = PENDING_QUIET,
                                  [PENDING_SETTLING] = MAX(settle, PENDING_QUIET),
                                  [PENDING_QUIETING] = MAX(quiet / 16, 100 * MILLISECOND),
                                  [PENDING_BEHIND] = 50 * MILLISECOND,
                                  [PENDING_WRITING] = MAX(settle, 100 * MILLISECOND),
                                  [PENDING_MARKER] = 50 * MILLISECOND,
                                  [PENDING_FAULTY] = 5 * SECOND,
                                  [PENDING_UNFIT] = 10 * MINUTE}};
    for (size_t i = 0; i < PENDING_LINES; i++)
        TAILQ_INIT(&files->lines[i]);
}

static void free_file(void *file)
{
    free(((pending_file *)file)->fault);
    free(((pending_file *)file)->marker);
    free(file);
}

void pending_clear(pending *files)
{
    tdestroy(files->by_path, free_file);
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

age_node pending_now(pending *files, const char *path)
{
    files->newest.time = MAX(files->newest.time, clock_wall());
    return (age_node){.path = path, .time = files->newest.time, .serial = ++files->newest.serial};
}

static bool has_age(const pending_file *file)
{
    return file->line < PENDING_WRITING && !file->taken;
}

static void add_age(pending *files, pending_file *file)
{
    if (!has_age(file))
        return;
    age_index_add(&files->by_age, &file->age);
    files->finished[file->finder]++;
}

static void remove_age(pending *files, const pending_file *file)
{
    if (!has_age(file))
        return;
    age_index_remove(&files->by_age, &file->age);
    files->finished[file->finder]--;
}

static void join(pending *files, pending_file *file, pending_line line)
{
    file->line = line;
    file->due = clock_steady() + files->delays[line];
    if (line != PENDING_QUIETING && line != PENDING_BEHIND && line != PENDING_MARKER &&
        line != PENDING_FAULTY)
        file->closed = line == PENDING_CLOSED;
    TAILQ_INSERT_TAIL(&files->lines[line], file, link);
    files->counts[line]++;
}

static void leave(pending *files, pending_file *file)
{
    TAILQ_REMOVE(&files->lines[file->line], file, link);
    files->counts[file->line]--;
}

/* The file at this path. If there was none, it is made, joins `line`, and *made is set. */
static pending_file *admit(pending *files, const char *path, pending_line line, int64_t time,
                           bool *made)
{
    size_t size = strlen(path) + 1;
    pending_file *file = must_alloc(1, sizeof *file + size);
    file->path = memcpy(file + 1, path, size);
    pending_file **node = (pending_file **)tsearch(file, &files->by_path, by_path);
    if (!node)
        abort();
    if (!(*made = *node == file)) {
        free(file);
        return *node;
    }
    file->age = pending_now(files, file->path);
    file->age.time = MIN(file->age.time, time);
    file->finder = line == PENDING_NEW || line == PENDING_FOUND ? line : PENDING_CLOSED;
    file->since = clock_steady();
    join(files, file, line);
    add_age(files, file);
    return file;
}

pending_file *pending_add(pending *files, const char *path, pending_line line)
{
    bool made;
    pending_file *file = admit(files, path, line, INT64_MAX, &made);
    if (!made)
        pending_move(files, file, line);
    return file;
}

void pending_add_found(pending *files, const char *path, pending_line line, int64_t time)
{
    admit(files, path, line, time, &(bool){false});
}

void pending_add_written(pending *files, const char *path, pending_line line)
{
    bool made;
    pending_file *file = admit(files, path, line, INT64_MAX, &made);
    file->written = true;
    if (made)
        return;
    remove_age(files, file);
    leave(files, file);
    file->age = pending_now(files, file->path);
    file->finder = PENDING_CLOSED;
    file->looked_at = false;
    join(files, file, line);
    add_age(files, file);
}

void pending_renew(pending *files, pending_file *file, int64_t time)
{
    age_node now = pending_now(files, file->path);
    if (time <= file->age.time)
        return;
    remove_age(files, file);
    file->age = now;
    file->age.time = MIN(now.time, time);
    add_age(files, file);
}

void pending_move(pending *files, pending_file *file, pending_line line)
{
    bool crossing = (file->line < PENDING_WRITING) != (line < PENDING_WRITING);
    if (crossing)
        remove_age(files, file);
    leave(files, file);
    join(files, file, line);
    if (crossing)
        add_age(files, file);
}

void pending_set_taken(pending *files, pending_file *file, bool taken)
{
    remove_age(files, file);
    file->taken = taken;
    add_age(files, file);
}

void pending_drop(pending *files, pending_file *file)
{
    remove_age(files, file);
    leave(files, file);
    tdelete(file, &files->by_path, by_path);
    free_file(file);
}

/* What a scan finds is in order already, and must never wait for a scan, which may wait for it. */
static bool awaits_scan(const pending *files, const pending_file *file)
{
    if (file->finder != PENDING_CLOSED)
        return false;
    if (files->lost_since && file->age.time >= files->lost_since)
        return true;
    const age_node *folder = age_index_oldest_around(files->unread, file->path);
    return folder && folder->time <= file->age.time;
}

pending_file *pending_first_around(const pending *files, pending_file *file)
{
    if (!has_age(file))
        return file;
    if (awaits_scan(files, file))
        return NULL;
    char *oldest = (char *)age_index_oldest_around(files->by_age, file->path);
    pending_file *first = (void *)(oldest - offsetof(pending_file, age));
    if (first == file || !awaits_scan(files, first))
        return first;
    return file->finder == PENDING_CLOSED ? NULL : file;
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
