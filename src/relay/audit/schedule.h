/* STORE's audit=: a thread that audits files as they fall due, so that filing never waits for a
 * read. What it finds goes to the log and the catalogue. */
#pragma once

#include "relay/config/config.h"

typedef struct audit_schedule audit_schedule;

/* Borrows `settings` and `line`. *started is NULL if the line has no audit=. */
pq_status audit_schedule_start(const config *settings, const config_line *line,
                               audit_schedule **started, pq_error *error);
void audit_schedule_stop(audit_schedule *schedule); /* accepts NULL */
