/* Checks each row of a catalogue against its file, and records what it finds. */
#pragma once

#include "relay/audit/reader.h"
#include "relay/filing/amend.h"

/* PQ_BUSY, as for audit_archive(). A stop is PQ_OK. */
pq_status audit_rows(audit_reader *reader, amender *records, pq_error *error);
