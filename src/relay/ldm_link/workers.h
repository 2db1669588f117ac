/* The workers that speak LDM's protocol. */
#pragma once

#include "relay/worker/worker.h"

worker_main ldm_request_run; /* REQUEST */
worker_main ldm_send_run;    /* SEND */
worker_main ldm_serve_run;   /* LISTEN, with ALLOW and ACCEPT */
