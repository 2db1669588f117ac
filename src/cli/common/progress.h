/* A progress bar on stderr, drawn only on a terminal and at most ten times a second. */
#pragma once

#include "base/units.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct progress {
    uint64_t total_bytes; /* 0 if unknown; may be changed at any time */
    uint64_t bytes, products;
    int64_t started, drawn;
    bool enabled;
} progress;

progress progress_start(uint64_t total_bytes);
void progress_add(progress *bar, uint64_t bytes, uint64_t products);

/* That of so many bytes since the start. */
shown progress_rate(const progress *bar, uint64_t bytes);

/* Wipes the bar, before a message or at the end. The next progress_add() may draw it again. */
void progress_clear(progress *bar);
