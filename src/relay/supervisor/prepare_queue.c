#include "relay/supervisor/prepare_queue.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file_system.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "relay/common/log.h"
#include "relay/common/safe_path.h"
#include "relay/link/part_holds.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pq_status open_or_create(const config *settings, const pq_options *options, pq **queue,
                                pq_error *error)
{
    pq_status status = pq_open(settings->queue, options, queue, error);
    if (status != PQ_NOT_FOUND)
        return status;
    log_info("creating the queue %s", settings->queue);
    status = pq_create(settings->queue, &settings->limits, error);
    if (status != PQ_OK && status != PQ_EXISTS)
        return status;
    return pq_open(settings->queue, options, queue, error);
}

static void close_to_others_or_warn(const char *path, int flags)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags);
    if (fd < 0)
        return;
    if (!close_to_others(fd))
        log_warn("%s is open to every user (%s); as its owner, run: chmod 660 %s", path,
                 strerror(errno), path);
    close(fd);
}

/* Ledgers whose lines are gone still name files. */
static void close_ledgers_to_others(const char *queue)
{
    const char *name = path_name(queue);
    char *folder = must_format("%.*s", (int)(name - queue), queue);
    char *start = must_format("%s.ledger-", name);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (strncmp(entry->d_name, start, strlen(start)) != 0)
            continue;
        char *path = must_format("%s%s", folder, entry->d_name);
        close_to_others_or_warn(path, O_NOFOLLOW);
        free(path);
    }
    if (entries)
        closedir(entries);
    free(start);
    free(folder);
}

static void compare_limits(const config *settings, const pq *queue)
{
    pq_limits given = settings->limits, wanted = given, actual = pq_limits_of(queue);
    pq_limits_resolve(&wanted, NULL);
#define COMPARE(field, option, show)                                                               \
    if (given.field && wanted.field != actual.field)                                               \
    log_warn("the queue %s has " option "=%s, and the config says %s; it stays as it is (see "     \
             "\"pqrelay resize\")",                                                                \
             settings->queue, show(actual.field).text, show(wanted.field).text)
    COMPARE(size, "size", show_size);
    COMPARE(slots, "slots", show_count);
    COMPARE(max_product, "max-product", show_size);
    COMPARE(history, "history", show_count);
#undef COMPARE
}

static pq_status declare(pq *queue, const config_line *line, pq_error *error)
{
    pq_cursor_kind kind = config_cursor_kind(line);
    pq_status status = PQ_OK;
    if (line->cursor)
        status = pq_cursor_declare(queue, kind, line->cursor, &line->hold,
                                   config_from_time(&line->from, clock_wall()), error);
    for (size_t i = 0;
         line->kind == CONFIG_ALLOW && i < line->access.hold_for_count && status == PQ_OK; i++)
        status = pq_cursor_declare(queue, kind, line->access.hold_for[i], &line->hold, 0, error);
    if (status != PQ_OK)
        error_prefix(error, "%s:%u", line->file, line->number);
    return status;
}

static pq_status warn_of_orphans(const config *settings, pq *queue, pq_error *error)
{
    pq_cursor_state *cursors;
    size_t count;
    pq_status status = pq_cursor_list(queue, &cursors, &count, error);
    if (status != PQ_OK)
        return status;
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + count; cursor++)
        if (cursor->hold.held && !config_line_of_cursor(settings, cursor) &&
            strcmp(cursor->name, UNTAKEN_PARTS) != 0)
            log_warn("the hold for %s has no line any more, but is still in force, and holds %s; "
                     "to end it: pqrelay release %s '%s'",
                     cursor->name, show_size(cursor->lag.bytes).text, settings->path, cursor->name);
    free(cursors);
    return PQ_OK;
}

pq_status prepare_queue(const config *settings, const pq_options *options, pq_error *error)
{
    pq *queue;
    pq_status status = open_or_create(settings, options, &queue, error);
    if (status != PQ_OK)
        return status;
    close_to_others_or_warn(settings->queue, 0);
    close_ledgers_to_others(settings->queue);
    compare_limits(settings, queue);
    for (size_t i = 0; i < settings->line_count && status == PQ_OK; i++)
        status = declare(queue, &settings->lines[i], error);
    if (status == PQ_OK)
        status = warn_of_orphans(settings, queue, error);
    if (status == PQ_OK)
        status = pq_sync(queue, error);
    pq_close(queue);
    return status;
}
