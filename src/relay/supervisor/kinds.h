/* The kinds of worker, and the directive that each stands for. */
#pragma once

#include "relay/worker/process.h"

/* NULL for a line that has no worker of its own. */
const worker_kind *worker_kind_of(const config_line *line);
