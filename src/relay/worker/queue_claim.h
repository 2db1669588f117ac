/* A relay's claim on its queue: a lock on the queue file itself, so it holds under any name for
 * that file, and whatever becomes of the files beside it. */
#pragma once

#include "base/error.h"

/* The claim lasts until *fd is closed in every process that has it. It first waits for a killed
 * relay to be gone. PQ_BUSY: another relay has it. PQ_NOT_FOUND: there is no such file. */
pq_status queue_claim(const char *path, int *fd, pq_error *error);

/* The pid of the relay that has claimed it; 0 if none has; -1 if this process cannot tell. */
int queue_claimant(const char *path);

/* PQ_BUSY, with the message for a second relay. */
pq_status queue_refuse_second(const char *path, int pid, pq_error *error);
