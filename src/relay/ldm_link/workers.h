/* The workers that speak LDM's protocol. */
#pragma once

#include "relay/worker/worker.h"

worker_main ldm_request_run; /* REQUEST */
