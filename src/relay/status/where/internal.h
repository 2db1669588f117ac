/* What the two halves of `where` share. */
#pragma once

#include "relay/status/where/where.h"

typedef struct inquiry {
    const config *settings;
    receipts *store;
    pq *queue; /* NULL if it cannot be opened */
    pq_error queue_error;
    pq_cursor_state *cursors;
    size_t cursor_count;
    json_t *large_files; /* as in the status; NULL if that is not known */
    where_visitor *visit;
    void *context;
    size_t told;
    bool stopped;
    pq_error failure;
} inquiry;

/* Takes `reason`. `kept` and `reason` may be NULL. */
void where_tell(inquiry *asked, const char *id, const char *state, char *reason,
                const confirmations *kept);

/* Which hold has yet to pass this product, for the caller to free; NULL if none. */
char *where_held(const inquiry *asked, const pq_info *info, uint64_t seq);

/* What one WATCH line knows of a path or id; and of the ids that have some text. */
void where_watched(inquiry *asked, const config_line *line, const char *given);
void where_search_watched(inquiry *asked, const config_line *line, const char *text, size_t most);
