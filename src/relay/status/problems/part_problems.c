#include "relay/status/problems/part_problems.h"

#include "base/alloc.h"
#include "relay/link/part_holds.h"

#include <stdlib.h>

/* A hold takes its part even while its subscriber is away; an unheld link, while it is up. Holds
 * come first, so a feed that has any is reported under one. */
void check_parts(problems *found)
{
    const snapshot *look = found->look;
    size_t holds = look->hold_count, count = holds + look->entry_count;
    part_taker *takers = must_alloc(count + 1, sizeof *takers);
    for (size_t i = 0; i < holds; i++)
        if (!look->holds[i].orphan)
            takers[i] = part_of_hold(&look->holds[i].cursor);
    for (size_t i = 0; i < look->entry_count; i++) {
        const counter_entry *link = &look->entries[i];
        if (link->kind == ROW_LINK_OUT && link->state != ROW_DOWN && !link->held &&
            part_make(link->part, link->parts, &takers[holds + i].share, NULL) == PQ_OK)
            takers[holds + i].request = link->part_request;
    }
    for (size_t i = 0; i < count; i++) {
        char *untaken = parts_untaken(takers, count, i);
        const char *name = i < holds ? look->holds[i].cursor.name : look->entries[i - holds].name;
        if (untaken)
            report(found, i < holds ? FAULT : WARNING, "part_untaken", name,
                   must_copy("give each part a relay, all with the same feeds, pattern and number "
                             "of parts, and take any retired one out of hold-for="),
                   "nobody takes %s of the feed of which %s takes %u/%u", untaken, name,
                   takers[i].share.number, takers[i].share.of);
        free(untaken);
    }
    free(takers);
}
