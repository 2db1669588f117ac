/* The workers for protocol=ngas. doc/ngas.md says what they do. */
#pragma once

#include "relay/worker/worker.h"

worker_main ngas_serve_run; /* every LISTEN line */
worker_main ngas_send_run;
