/* The worker for a PROBE line: probes at start and then on schedule, and publishes each result. */
#pragma once

#include "relay/worker/worker.h"

worker_main probe_run;
