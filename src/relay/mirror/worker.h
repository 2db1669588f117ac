/* A MIRROR line: it runs a pass at start, on schedule, and soon after a gap or a bad audit. */
#pragma once

#include "relay/worker/worker.h"

worker_main mirror_worker;
