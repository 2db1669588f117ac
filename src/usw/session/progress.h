/* How far a session has come in the large file that it last carried, whole or in segments. */
#pragma once

#include <pqrelay/product.h>

#include <stdbool.h>

/* Zero it. */
typedef struct usw_progress {
    char id[256];          /* cut short if need be */
    uint64_t bytes, total; /* the first is 0 if no file is under way; the second while unknown */
    uint64_t end;          /* the file's, once the product in hand reaches it; else 0 */
    bool in_hand;
} usw_progress;

/* Any product is now in hand, and this much of it has been carried. */
void usw_progress_begin(usw_progress *progress, const pq_info *info, uint64_t carried);
void usw_progress_add(usw_progress *progress, uint64_t size);
