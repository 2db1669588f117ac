/* Asks about files that the holds have passed, but that stay unconfirmed. Each wait is as long as
 * all before it. */
#pragma once

#include "relay/records/receipts.h"
#include "relay/watch/tree.h"

/* How long a receipt may take before the first question. */
#define ASK_PATIENCE (2 * SECOND)

/* If the line awaits receipts: makes all due, since somebody may have mended something. */
void ask_anew(watch_tree *tree);

/* Asks about some that are due. Returns when to call it again, by clock_steady(). */
int64_t ask_step(watch_tree *tree, receipts *store);

/* Whether, by the answers so far, it stays unconfirmed until a person acts. */
bool ask_is_stuck(receipts *store, const ledger_row *row);
