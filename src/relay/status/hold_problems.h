/* The part of a diagnosis that is about holds. */
#pragma once

#include "relay/status/problems.h"

void check_hold(verdicts *found, const hold_view *hold);
