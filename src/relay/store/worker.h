/* The STORE worker: it files what its line selects, and moves its cursor past a product only once
 * that is durable under its final name. When filing fails it waits, and tries again from there. */
#pragma once

#include "relay/worker/worker.h"

worker_main store_run;
