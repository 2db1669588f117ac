#include "cli/insert/inserter.h"

#include "base/clock.h"
#include "base/io.h"
#include "pq/cursor.h"
#include "pq/inspect.h"
#include "pq/sync.h"
#include "product/description.h"
#include "relay/common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PIECE (256 * KIB)
#define SYNC_EVERY (200 * MILLISECOND)

void inserter_fail(inserter *in, const char *format, ...)
{
    char message[2 * sizeof(pq_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    progress_clear(&in->bar);
    log_error("%s", message);
    in->failed++;
}

static void settle(inserter *in, const pq_info *info, pq_status status, const pq_error *error)
{
    in->inserted += status == PQ_OK;
    in->duplicates += status == PQ_DUPLICATE;
    if (status == PQ_OK || status == PQ_DUPLICATE)
        return;
    if (in->halted)
        in->failed++;
    else
        inserter_fail(in, "%.800s: %s", info->id, error->message);
    in->halted |= status != PQ_TOO_BIG && status != PQ_INVALID;
}

/* The disk works while more is read, and an endless source is never far from durable. A failure
 * is kept in the queue, where the next insert meets it. */
static void keep_disk_busy(inserter *in)
{
    int64_t now = clock_steady();
    if (now - in->synced_at < SYNC_EVERY)
        return;
    in->synced_at = now;
    pq_sync_finish(in->queue, NULL);
    pq_sync_start(in->queue, NULL, NULL);
}

const char *inserter_text(inserter *in, const void *text, size_t length)
{
    char *copy = in->text + in->text_used;
    memcpy(copy, text, length);
    copy[length] = '\0';
    in->text_used += length + 1;
    return copy;
}

static bool has_holds(pq *queue)
{
    pq_cursor_state *cursors = NULL;
    size_t count = 0;
    bool found = false;
    pq_cursor_list(queue, &cursors, &count, NULL);
    for (size_t i = 0; i < count; i++)
        found |= cursors[i].hold.held && cursors[i].kind != PQ_CURSOR_INBOUND;
    free(cursors);
    return found;
}

static void settle_file(inserter *in, const pq_info *info, pq_status status, const pq_error *error)
{
    settle(in, info, status, error);
    if (status != PQ_OK || info->size <= pq_limits_of(in->queue).size || has_holds(in->queue))
        return;
    progress_clear(&in->bar);
    log_warn("%.800s is larger than the queue, which has no hold: only a reader that kept up has "
             "all of it",
             info->id);
}

/* Writes `content`, and then what is unread of info->size from stdin; for a size of 0, all of it.
 * Returns what stays unread. */
static uint64_t stream_in(inserter *in, pq_info info, const uint8_t *content, size_t held)
{
    pq_stream *stream = NULL;
    pq_error error;
    uint64_t unread = info.size ? info.size - held : UINT64_MAX;
    pq_status status =
        in->halted ? PQ_BUSY : pq_stream_open(in->queue, &info, in->split, &stream, &error);
    while (status == PQ_OK && (status = pq_stream_write(stream, content, held, &error)) == PQ_OK) {
        progress_add(&in->bar, held, !unread);
        keep_disk_busy(in);
        if (!unread)
            break;
        ssize_t count = read_full(STDIN_FILENO, in->buffer, MIN(unread, PIECE));
        if (count < 0 || (!count && info.size))
            status =
                error_set(&error, PQ_INVALID, "%s", count ? strerror(errno) : "it ended early");
        content = in->buffer;
        held = (size_t)MAX(count, 0);
        unread = held ? unread - held : 0;
    }
    if (status == PQ_OK)
        status = pq_stream_commit(stream, &info, &error);
    else
        pq_stream_abort(stream);
    settle_file(in, &info, status, &error);
    return unread;
}

void inserter_add(inserter *in, const pq_info *info, const void *content)
{
    if (info->size && pq_may_cut(in->queue, info->size, in->split)) {
        inserter_flush(in);
        stream_in(in, *info, content, info->size);
        return;
    }
    in->items[in->count++] = (pq_item){.info = *info, .content = content};
    if (in->count == INSERTER_BATCH || in->text_used + 2 * (size_t)DESCRIPTION_MAX > INSERTER_TEXT)
        inserter_flush(in);
}

void inserter_flush(inserter *in)
{
    pq_error error;
    uint64_t bytes = 0;
    pq_status result =
        in->halted ? PQ_BUSY : pq_insert_batch(in->queue, in->items, in->count, &error);
    for (pq_item *item = in->items; item < in->items + in->count; item++) {
        pq_error own; /* a batch has one message, so a refused item is asked again for its own */
        bool refused = item->status == PQ_TOO_BIG || item->status == PQ_INVALID;
        if (refused)
            item->status = pq_insert(in->queue, &item->info, item->content, &own);
        settle(in, &item->info, in->halted && !item->seq ? result : item->status,
               refused ? &own : &error);
        bytes += item->info.size;
    }
    progress_add(&in->bar, bytes, in->count);
    in->count = in->text_used = 0;
    keep_disk_busy(in);
}

void inserter_file(inserter *in, const pq_info *info, int fd, const struct stat *status)
{
    pq_file file = {.queue = in->queue,
                    .fd = fd,
                    .status = status,
                    .info = *info,
                    .may_cut = true,
                    .split = in->split};
    pq_error error;
    pq_status result = in->halted ? PQ_BUSY : pq_check_readable(in->queue, info->size, &error);
    if (result == PQ_OK)
        result = PQ_AGAIN;
    for (uint64_t told = 0; result == PQ_AGAIN;) {
        result = pq_file_step(&file, &error);
        progress_add(&in->bar, file.done - told, result != PQ_AGAIN);
        told = file.done;
        keep_disk_busy(in);
    }
    pq_file_abort(&file);
    settle_file(in, info, result, &error);
}

uint64_t inserter_copy(inserter *in, const pq_info *info, size_t held)
{
    return stream_in(in, *info, in->buffer, held);
}
