/* What is wrong with a relay, and what to do about it. */
#pragma once

#include "relay/status/snapshot.h"

#include <jansson.h>

/* A new array of {level, code, subject, message, remedy}, the likeliest cause first. A level of
 * "fault" means that data is not flowing, and fails /healthz; the other level is "warning". */
json_t *diagnose(const snapshot *look);

/* The `subject` of a link's problems. The caller frees it. */
char *link_subject(const snapshot *look, const counter_entry *link);
