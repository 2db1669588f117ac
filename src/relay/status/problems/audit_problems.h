/* What audits have found. It is read from the catalogues, since any process may have audited. */
#pragma once

#include "relay/status/problems/problems.h"

/* Fills in the STORE workers' counts of missing, damaged and unreadable files. */
void read_audit_counts(snapshot *look);

void check_audited_files(problems *found, const counter_entry *worker);
