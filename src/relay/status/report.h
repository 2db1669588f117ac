/* A snapshot as the JSON of `status --json`. The terminal's text, the page and the metrics are all
 * made from this, so they cannot disagree. doc/operations.md lists the fields. */
#pragma once

#include "relay/status/fields.h"
#include "relay/status/snapshot.h"

#include <jansson.h>

enum { REPORT_FORMAT = 1 };

json_t *report_of(const snapshot *look);
