/* Says what limits a path, from trials with one stream and with more. It touches no socket. */
#pragma once

#include "relay/link/client.h"

#include <jansson.h>

/* trials[0] used one stream, and there is at least one more. Returns the measured fields of
 * `probe --json`, with "limit", "verdict" and "remedy". */
json_t *verdict_of(const link_probe_result *trials, size_t count);
