/* Makes the queue fit a configuration, before any worker uses it. */
#pragma once

#include "relay/config/config.h"

/* Creates the queue if it is absent, and declares every cursor and hold, durably. Logs a warning
 * for limits that differ and for holds that have lost their line. It leaves no handle open, since
 * one would not survive fork(). */
pq_status prepare_queue(const config *settings, const pq_options *options, pq_error *error);
