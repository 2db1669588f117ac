/* Comparing the hosts of two lines. */
#pragma once

#include "relay/config/config.h"

/* Whether `whole` is sure to match every peer that `part` does. It uses no DNS. */
bool host_rule_covers(const host_rule *whole, const host_rule *part);
