/* Copies a large file into a draft. */
#pragma once

#include "relay/worker/worker.h"

/* PQ_END: the file has shrunk. PQ_INTERRUPTED: the worker is to stop. PQ_SYSTEM: errno says why. */
pq_status copy_file(worker *self, int fd, pq_draft *draft, uint64_t size);
