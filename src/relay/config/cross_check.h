/* Names each line, and finds the conflicts that only the whole configuration shows. */
#pragma once

#include "relay/config/config.h"

/* `complete`: no line was dropped for an error, so what is missing can be pointed out. */
void config_cross_check(config *settings, bool complete, findings *found);
