/* Which files a mirror is about. One that was adopted has no feed, so only its id is judged. */
#pragma once

#include "product/selector.h"
#include "relay/records/catalogue.h"

/* All zeros selects everything. */
typedef struct mirror_scope {
    selector *described, *adopted;
    bool no_adopted;
} mirror_scope;

/* As selector_add(). */
pq_status mirror_scope_add(mirror_scope *scope, const char *feeds, const char *wanted,
                           unsigned flags, pq_error *error);
bool mirror_scope_has(const mirror_scope *scope, const pq_info *info);
void mirror_scope_close(mirror_scope *scope);

/* Whether a row is one that archives share: not a replaced version, unless of an upload; not
 * known to be bad; and not a stranger's file or a damaged one that was put aside. */
bool mirror_row_counts(const catalogue_row *row);

/* Whether it should be in its place, and is known to be missing or damaged. */
bool mirror_row_is_lost(const catalogue_row *row);
