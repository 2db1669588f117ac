/* The worker for an HTTP line: the status page, its JSON, the metrics and /healthz. */
#pragma once

#include "relay/worker/worker.h"

worker_main http_run;
