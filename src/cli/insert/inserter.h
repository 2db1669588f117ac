/* What `insert` does with products, wherever they come from: batching, counting and reporting. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "cli/common/progress.h"

#include <pqrelay/pq.h>

enum { INTAKE_BATCH = 512, INTAKE_TEXT = 128 * 1024 };

/* Larger products are not gathered in memory. */
#define INTAKE_BUFFER (8 * MIB)

typedef struct intake {
    pq *queue;
    pq_info model; /* what the options say; NULL or 0 where they are silent */
    progress bar;
    uint64_t inserted, duplicates, failed;
    bool halted;    /* nothing more can go in */
    bool cut_short; /* a signal has ended the reading of an endless source */

    uint8_t *buffer; /* INTAKE_BUFFER bytes, for the source to keep contents in */
    int64_t synced_at;
    size_t count, text_used;
    pq_item items[INTAKE_BATCH];
    char text[INTAKE_TEXT];
} intake;

/* Copies `length` bytes of text for the next product, with a NUL. */
const char *intake_text(intake *in, const void *text, size_t length);

/* The content must stay as it is until intake_flush(). */
void intake_add(intake *in, const pq_info *info, const void *content);
void intake_flush(intake *in);

/* Starts a product whose content is `held` bytes at the start of the buffer, and then the rest from
 * `fd`. Returns the full draft, or NULL after a report. *unread is what is left of it in `fd`. */
pq_draft *intake_copy(intake *in, const pq_info *info, size_t held, int fd, uint64_t *unread);
void intake_commit(intake *in, pq_draft *draft, const pq_info *info);

/* Reports one failure, and counts it. */
void intake_fail(intake *in, const char *format, ...) PRINTF_LIKE(2, 3);

/* The sources. */
void intake_path(intake *in, const char *path);
void intake_stdin(intake *in);
void intake_chunks(intake *in, uint64_t size);
void intake_ldm_stream(intake *in);

/* For an endless source: reads what stdin has. 0 at its end, after a failure, which is reported,
 * and once SIGINT or SIGTERM has come and the source has paused. One that goes on is a failure. */
size_t intake_read_some(intake *in, void *to, size_t most);
