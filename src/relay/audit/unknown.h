/* Finds the files of an archive that have no row, and adopts them if the job says so. */
#pragma once

#include "relay/audit/reader.h"
#include "relay/records/catalogue.h"

/* A stop is PQ_OK. */
pq_status audit_unknown(audit_reader *reader, catalogue *files, pq_error *error);
