/* The problems of files that a STORE has kept aside, and of its catalogue. */
#pragma once

#include "relay/status/problems/problems.h"

void check_stored_files(problems *found, const counter_entry *worker);
