/* What a relay answers when it is asked about a file: a receipt from each of its archives that has
 * those bytes, those that it has stored for subscribers who are away, and a reason if the file goes
 * no further. These calls wait on the archives' disks. */
#pragma once

#include "relay/link/receipts/routes.h"
#include "relay/records/receipts.h"

/* Adds the answers to the store, and leaves the commit to the caller. */
void questions_answer(const routes *table, receipts *store, const receipt *questions, size_t count);

/* For a source: issues the questions, and this relay's own answers, and commits. Make each with
 * receipt_about(RECEIPT_QUESTION, ...), and set its `time`. Ask some hundreds at a time. */
pq_status questions_ask(const config *settings, receipts *store, const receipt *questions,
                        size_t count, pq_error *error);
