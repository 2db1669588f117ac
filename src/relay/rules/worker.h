/* The worker of a RULES line, or of EXEC "pqact ...". */
#pragma once

#include "relay/worker/worker.h"

worker_main rules_worker;
