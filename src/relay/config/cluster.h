/* Checks the configs of relays that share feeds with part= against each other. */
#pragma once

#include "relay/config/config.h"

/* Each relay has its own findings, and may be NULL. One part alone is taken to have its fellows
 * elsewhere. */
void check_cluster(config *const *relays, size_t count, findings *found);
