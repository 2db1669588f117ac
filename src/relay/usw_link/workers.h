/* The workers that carry products between relays. */
#pragma once

#include "relay/worker/worker.h"

worker_main serve_run;   /* LISTEN, with every ALLOW and ACCEPT */
worker_main request_run; /* REQUEST */
worker_main send_run;    /* SEND */
