/* The program's log: one line an event on stderr, with control characters escaped. A call site
 * that repeats itself is rate-limited. Safe from any thread. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

typedef enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARN,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG
} log_level;

/* Has lines carry a time, a level and `who` ("request hub:3880"; may be NULL), as a daemon's do;
 * for the journal, a priority stands for the time and the level.
 * Until then they are a command's plain "pqrelay: message", and are never rate-limited. */
void log_as_daemon(const char *who);

void log_set_level(log_level most);
void log_write(log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

/* Never rate-limited: for a line that the user asked to have for each product. */
void log_always(log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

/* Makes this file stderr. It is opened anew whenever it is found to have been moved away, in forked
 * processes too. `path` is borrowed for good. False, with errno set, if it cannot be opened. */
bool log_to_file(const char *path);

/* Sends lines, not yet escaped, to `sink` in place of stderr. */
void log_divert(void (*sink)(log_level level, const char *message));

/* Logs the counts of suppressed lines that have not been told yet. Call it before exiting. */
void log_flush(void);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)
