/* LDM's feed names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Case is ignored. */
bool ldm_feed_find(const char *name, uint32_t *mask);

/* The known name that is most like this one. */
const char *ldm_feed_nearest(const char *name);
