/* The EXEC worker. It runs the command in a process group that it leads, so that whatever the
 * command starts ends with it. The command gets PQRELAY_QUEUE and PQRELAY_CONFIG. */
#pragma once

#include "relay/worker/worker.h"

worker_main exec_run;
