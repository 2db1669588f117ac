/* How far files have come, and why they go no further: from the ledgers at their source, and else
 * from the catalogues, the receipt store and the queue. It needs no running relay. */
#pragma once

#include "relay/records/ledger.h"
#include "relay/records/receipts.h"

#include <jansson.h>

/* Takes a line of `where`: {id, state, reason, archives: [{name, filed}]}, and `progress`
 * if the relay has it in hand as a large file. False: stop. */
typedef bool where_visitor(void *context, json_t *line);

/* `given` is a file or folder, by its path or its id. What nothing knows of has one line too. */
pq_status where_find(const config *settings, const char *given, where_visitor *visit, void *context,
                     pq_error *error);

/* The watched files whose id starts with this text; then, among the first `most` of each ledger,
 * those that have it further on. With no WATCH or STORE line, those that have passed through. */
pq_status where_search(const config *settings, const char *text, size_t most, where_visitor *visit,
                       void *context, pq_error *error);

/* Why a file that the holds have passed is not safe: "cause; remedy". The caller frees it. */
char *where_reason(receipts *store, const config_watch *options, const ledger_row *row);
