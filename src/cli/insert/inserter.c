#include "cli/insert/inserter.h"

#include "base/clock.h"
#include "base/io.h"
#include "pq/sync.h"
#include "product/description.h"
#include "relay/common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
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

void inserter_add(inserter *in, const pq_info *info, const void *content)
{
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
    pq_file file = {.queue = in->queue, .fd = fd, .status = status, .info = *info};
    pq_error error;
    pq_status result = in->halted ? PQ_BUSY : PQ_AGAIN;
    for (uint64_t shown = 0; result == PQ_AGAIN; shown = file.done) {
        result = pq_file_step(&file, &error);
        progress_add(&in->bar, file.done - shown, result != PQ_AGAIN);
        keep_disk_busy(in);
    }
    settle(in, info, result, &error);
}

uint64_t inserter_copy(inserter *in, const pq_info *info, size_t held)
{
    pq_draft *draft = NULL;
    pq_error error;
    uint64_t unread = info->size - held;
    pq_status status = in->halted ? PQ_BUSY : pq_reserve(in->queue, info, &draft, &error);
    while (status == PQ_OK && (status = pq_write(draft, in->buffer, held, &error)) == PQ_OK) {
        progress_add(&in->bar, held, !unread);
        keep_disk_busy(in);
        if (!unread)
            break;
        ssize_t count = read_full(STDIN_FILENO, in->buffer, MIN(unread, PIECE));
        if (count <= 0)
            status =
                error_set(&error, PQ_INVALID, "%s", count ? strerror(errno) : "it ended early");
        unread -= held = count > 0 ? (size_t)count : unread;
    }
    if (status == PQ_OK)
        status = pq_commit(draft, NULL, &error);
    else
        pq_abort(draft);
    settle(in, info, status, &error);
    return unread;
}
