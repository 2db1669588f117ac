#include "relay/watch/pruning.h"

#include "base/text.h"

#include <errno.h>

enum { STEP = 1024 };
#define REMEMBER (7 * DAY)

int64_t pruning_step(watch_tree *tree)
{
    int64_t now = clock_wall(), last = ledger_when(tree->records, LEDGER_PRUNED);
    char *place = tree->pruned_to;
    bool due = last > now || now - last >= DAY;
    if (!due && tree->seeing_since != INT64_MAX)
        return last + DAY;
    ledger_row row;
    for (int i = 0; i < STEP; i++) {
        if (!last || !(due ? ledger_first_after : ledger_skim_after)(tree->records, place, &row)) {
            if (due)
                ledger_set_when(tree->records, LEDGER_PRUNED, last = now);
            *place = '\0';
            if (tree->seeing_since == INT64_MAX)
                tree->seeing_since = clock_wall();
            return last + DAY;
        }
        text_copy(place, PQ_ID_MAX + 1, row.path);
        bool missing = !tree_stat(tree, row.path, &(struct stat){0}) && tree_is_missing(errno);
        if (missing && row.gone && now - row.gone > REMEMBER) {
            ledger_forget(tree->records, &row);
        } else if (missing != (row.gone != 0) ||
                   (!missing &&
                    row.safe != confirmations_suffice(&row.receipts, &tree->options->confirm,
                                                      row.state == LEDGER_DELIVERED))) {
            row.gone = missing ? now : 0;
            ledger_put(tree->records, &row);
        }
    }
    return now;
}
