/* The WATCH worker: it sends each complete version of each file below a directory, once. */
#pragma once

#include "relay/worker/worker.h"

worker_main watch_run;

/* For another process: has the line's worker send a file again, or all below a folder, as new
 * versions; now, or when it next starts. `path` is below the directory, and "" is all of it.
 * PQ_INVALID: the line does not take that file. */
pq_status watch_ask_resend(const config *settings, const config_line *line, const char *path,
                           bool folder, pq_error *error);
