/* Parts of a shared feed that nobody takes. */
#pragma once

#include "relay/status/problems/problems.h"

void check_parts(problems *found);
