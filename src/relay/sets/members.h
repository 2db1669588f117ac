/* Whether a catalogue has the members of a marker's set. */
#pragma once

#include "product/selector.h"
#include "relay/records/catalogue.h"

enum { SHORTFALL_SIZE = 512 };

typedef struct set_archive {
    catalogue *rows;
    const char *store;         /* as in owed.h */
    const selector *selection; /* members that it leaves out are not awaited */
    bool has_pattern;
} set_archive;

/* `vouched`: a mirror has fetched all that the marker's peer had. If false, `shortfall` says what
 * is missing, as "cause; remedy". */
bool members_are_filed(const set_archive *in, const pq_info *marker, bool vouched,
                       char shortfall[SHORTFALL_SIZE]);
