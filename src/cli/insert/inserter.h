/* What `insert` does with products, wherever they come from: batching, counting and reporting. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "cli/common/progress.h"
#include "pq/from_file.h"

enum { INSERTER_BATCH = 512, INSERTER_TEXT = 128 * 1024 };

/* Larger products are not gathered in memory. */
#define INSERTER_BUFFER (8 * MIB)

typedef struct inserter {
    pq *queue;
    pq_info model; /* what the options say; NULL or 0 where they are silent */
    uint64_t split;
    progress bar;
    uint64_t inserted, duplicates, failed;
    bool halted;    /* nothing more can go in */
    bool cut_short; /* a signal has ended the reading of an endless source */

    uint8_t *buffer; /* INSERTER_BUFFER bytes, for the source to keep contents in */
    int64_t synced_at, drained_by;
    size_t count, text_used;
    pq_item items[INSERTER_BATCH];
    char text[INSERTER_TEXT];
} inserter;

/* Copies `length` bytes of text for the next product, with a NUL. */
const char *inserter_text(inserter *in, const void *text, size_t length);

/* The content must stay as it is until inserter_flush(). */
void inserter_add(inserter *in, const pq_info *info, const void *content);
void inserter_flush(inserter *in);

/* A large file, all of it. */
void inserter_file(inserter *in, const pq_info *info, int fd, const struct stat *status);

/* A product whose content is `held` bytes at the start of the buffer, and then the rest from stdin:
 * all of it, if info->size is 0. Otherwise it returns what is left of it there, after a failure. */
uint64_t inserter_copy(inserter *in, const pq_info *info, size_t held);

/* Reports one failure, and counts it. */
void inserter_fail(inserter *in, const char *format, ...) PRINTF_LIKE(2, 3);

/* The sources. */
void inserter_path(inserter *in, const char *path);
void inserter_stdin(inserter *in);
void inserter_chunks(inserter *in, uint64_t size);
void inserter_ldm_stream(inserter *in);

/* Before the first read from an endless source. */
void inserter_begin_endless(void);

/* For such a source: reads what stdin has. 0 at its end, after a failure, which is reported,
 * and once SIGINT or SIGTERM has come and the source has paused. One that goes on is a failure. */
size_t inserter_read_some(inserter *in, void *to, size_t most);
