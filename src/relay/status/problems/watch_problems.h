/* The part of a diagnosis that is about watched files. */
#pragma once

#include "relay/status/problems/problems.h"

void check_watched_files(problems *found, const counter_entry *worker);
