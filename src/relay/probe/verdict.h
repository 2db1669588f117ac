/* Says what limits a path, from trials with one stream and with more. It touches no socket. */
#pragma once

#include "relay/client/client.h"

#include <jansson.h>

/* The first trial used one stream, and those after it more. The last used one stream, paced at
 * verdict_pace(): what that loses, the path loses by itself, not because we filled it.
 * Returns the measured fields of `probe --json`, with "limit", "verdict" and "remedy". */
json_t *verdict_of(const link_probe_result *trials, size_t count);

/* In bytes a second, from the trials before the last. */
uint64_t verdict_pace(const link_probe_result *trials, size_t count);
