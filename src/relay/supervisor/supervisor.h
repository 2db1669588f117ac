/* The relay's first process: it keeps a worker running for each line that needs one. */
#pragma once

#include "relay/config/config.h"

/* Runs until SIGTERM or SIGINT (PQ_OK), reloading on SIGHUP. It fails only while starting. It
 * frees `settings`. */
pq_status supervise(config *settings, pq_error *error);
