#include "relay/mirror/scope.h"

#include "product/description.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"

pq_status mirror_scope_add(mirror_scope *scope, const char *feeds, const char *wanted,
                           unsigned flags, pq_error *error)
{
    pq_status status = selector_add(&scope->described, feeds, wanted, NULL, flags, error);
    return status == PQ_OK ? selector_add(&scope->adopted, NULL, wanted, NULL, flags, error)
                           : status;
}

bool mirror_scope_has(const mirror_scope *scope, const pq_info *info)
{
    if (*info->origin)
        return selector_matches(scope->described, info);
    return !scope->no_adopted &&
           selector_matches(scope->adopted, &(pq_info){.id = info->id, .feed = "", .feed_mask = 1});
}

void mirror_scope_close(mirror_scope *scope)
{
    selector_free(scope->described);
    selector_free(scope->adopted);
}

bool mirror_row_is_lost(const catalogue_row *row)
{
    return (row->state == CATALOGUE_MISSING || row->state == CATALOGUE_DAMAGED) &&
           !path_below(VERSIONS_FOLDER, row->path) && !path_below(REJECTED_FOLDER, row->path);
}

bool mirror_row_counts(const catalogue_row *row)
{
    if (row->state == CATALOGUE_REPLACED)
        return product_is_upload(&row->info);
    return row->state == CATALOGUE_OK || (*row->info.origin && row->state < CATALOGUE_MISSING);
}
