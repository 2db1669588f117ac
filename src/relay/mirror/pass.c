#include "relay/mirror/pass.h"

#include "product/description.h"
#include "product/hasher.h"

#include <stdlib.h>

typedef struct verdict {
    const pq_info *theirs;
    bool is_had;
    catalogue_row *mends;
} verdict;

static bool may_be_same_source(const catalogue_row *ours, const pq_info *theirs)
{
    const pq_info *info = &ours->info;
    return ours->shared || !*info->origin || !*theirs->origin ||
           (!strcmp(info->origin, theirs->origin) && !strcmp(info->feed, theirs->feed) &&
            info->feed_mask == theirs->feed_mask);
}

/* A watcher's versions only rise. Another file may have been restored, with an old version. */
static bool is_outdated(const pq_info *theirs, const pq_info *ours)
{
    return catalogue_same_file(theirs, ours) &&
           (product_is_watched(ours) ? theirs->version < ours->version
                                     : theirs->created < ours->created);
}

static bool are_two_uploads(const pq_info *a, const pq_info *b)
{
    return product_is_upload(a) && product_is_upload(b) && a->version != b->version;
}

/* Filing makes nothing of an upload whose bytes a later one has in place. A source may go back to
 * the bytes of a version that it has replaced. */
static bool judge(void *context, const catalogue_row *row)
{
    verdict *so_far = context;
    bool is_bad = row->state == CATALOGUE_MISSING || row->state == CATALOGUE_DAMAGED;
    if (!hashes_agree(&row->info, so_far->theirs) || !may_be_same_source(row, so_far->theirs))
        so_far->is_had |= is_outdated(so_far->theirs, &row->info);
    else if (are_two_uploads(&row->info, so_far->theirs) && !mirror_row_is_lost(row))
        so_far->is_had |= row->state == CATALOGUE_OK && row->info.version > so_far->theirs->version;
    else if (!is_bad)
        so_far->is_had |= row->state != CATALOGUE_REPLACED || product_is_upload(&row->info);
    else if (!so_far->mends)
        so_far->mends = catalogue_row_copy(row);
    return true;
}

bool pass_lacks(mirror_pass *pass, const pq_info *theirs, catalogue_row **mends)
{
    verdict found = {.theirs = theirs};
    database_begin_reading(catalogue_database(pass->rows));
    catalogue_with_id(pass->rows, theirs->id, judge, &found);
    bool is_ours = !pass->settings || !config_leaves_to_others(pass->settings, theirs);
    bool lacks =
        !found.is_had && (found.mends || (is_ours && !catalogue_has_forgotten(pass->rows, theirs)));
    if (mends)
        *mends = found.mends;
    else
        free(found.mends);
    return lacks;
}

void pass_fail(mirror_pass *pass, const char *id, const char *reason)
{
    catalogue_row *known = catalogue_at(pass->failures, id);
    if (!known) {
        catalogue_row row = catalogue_row_blank(id);
        catalogue_put(pass->failures, &row);
        pass->counts->failed++;
        pass_tell(pass, MIRROR_FAILED, id, reason);
    }
    free(known);
}

void pass_tell(const mirror_pass *pass, mirror_event event, const char *id, const char *reason)
{
    if (pass->job->found)
        pass->job->found(pass->job->context, event, id, reason);
}

void pass_show_progress(const mirror_pass *pass)
{
    if (pass->job->progress)
        pass->job->progress(pass->job->context, pass->counts);
}
