/* The part of a diagnosis that is about holds. */
#pragma once

#include "relay/status/problems/problems.h"

void check_hold(problems *found, const hold_view *hold);

/* Reports a reader that has work, and has long done none without saying why. True if it did. */
bool check_progress(problems *found, const hold_view *hold);
