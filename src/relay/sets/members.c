#include "relay/sets/members.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "relay/common/set_list.h"
#include "relay/records/owed.h"

#include <stdlib.h>

enum { NAMED_MOST = 3 };

typedef struct survey {
    const set_archive *in;
    const pq_info *marker;
    char *prefix;
    set_member wanted;
    bool found;
    uint64_t missing;
    char names[NAMED_MOST * 72];
    uint64_t present, sum;
} survey;

static bool is_filed(const catalogue_row *row)
{
    return row->state == CATALOGUE_OK || row->state == CATALOGUE_CONFLICT;
}

static bool has_same_source(const pq_info *a, const pq_info *b)
{
    return !strcmp(a->origin, b->origin) && !strcmp(a->feed, b->feed) &&
           a->feed_mask == b->feed_mask;
}

/* The same bytes will do from any origin, since a redundant one's product is a duplicate. */
static bool look_for_member(void *context, const catalogue_row *row)
{
    survey *look = context;
    look->found =
        is_filed(row) &&
        (row->info.checksum == look->wanted.checksum ||
         (has_same_source(&row->info, look->marker) && row->info.version >= look->wanted.version));
    return !look->found;
}

static void check_member(survey *look)
{
    char *id = must_format("%s%s", look->prefix, look->wanted.name);
    pq_info info = *look->marker;
    info.id = id;
    look->found = !selector_matches(look->in->selection, &info);
    if (!look->found)
        catalogue_with_id(look->in->rows, id, look_for_member, look);
    size_t used = strlen(look->names);
    if (!look->found && look->missing++ < NAMED_MOST)
        snprintf(look->names + used, sizeof look->names - used, "%s%s", used ? ", " : "",
                 id + strlen(id) - MIN(strlen(id), 68));
    free(id);
}

/* False unless the whole list is here, and is the one that the marker sums up. */
static bool check_list(survey *look, const set_summary *set)
{
    uint8_t members[SET_PART_MAX];
    uint64_t count = 0, sum = 0;
    for (uint64_t part = 0; part < set->parts; part++) {
        size_t size = owed_get_part(look->in->rows, look->in->store, set->list, part, members,
                                    sizeof members);
        if (!size)
            return false;
        for (size_t at = 0, step; at < size; at += step, count++) {
            if (!(step = set_member_read(members + at, size - at, &look->wanted)))
                return false;
            sum += set_member_hash(&look->wanted);
            check_member(look);
        }
    }
    return set->list && count == set->count && sum == set->sum;
}

static bool add_up(void *context, const catalogue_row *row)
{
    survey *look = context;
    if (!is_filed(row) || !strcmp(row->info.id, look->marker->id))
        return true;
    look->present++;
    if (has_same_source(&row->info, look->marker) && row->info.created <= look->marker->created)
        look->sum += set_member_hash(&(set_member){.name = row->info.id + strlen(look->prefix),
                                                   .checksum = row->info.checksum});
    return true;
}

/* A list passes neither a relay of release 1 nor a mirror. */
static bool check_summary(survey *look, const set_summary *set, bool vouched)
{
    catalogue_with_prefix(look->in->rows, look->prefix, add_up, look);
    return (set->list && look->sum == set->sum) ||
           (vouched && (look->in->has_pattern || look->present >= set->count));
}

static bool look_for_later(void *context, const catalogue_row *row)
{
    survey *look = context;
    look->found |= row->state == CATALOGUE_OK && row->info.version > look->marker->version &&
                   has_same_source(&row->info, look->marker);
    return true;
}

bool members_are_filed(const set_archive *in, const pq_info *marker, bool vouched,
                       char shortfall[SHORTFALL_SIZE])
{
    set_summary set;
    survey look = {.in = in, .marker = marker};
    catalogue_with_id(in->rows, marker->id, look_for_later, &look);
    if (look.found || !set_summary_of(marker, &set))
        return true;
    look.prefix = must_format("%.*s", (int)set_prefix_length(marker->id), marker->id);
    bool listed = check_list(&look, &set);
    bool whole = listed ? !look.missing : check_summary(&look, &set, vouched);
    if (listed)
        snprintf(shortfall, SHORTFALL_SIZE,
                 "%.120s waits for %s: %s%s; check the patterns upstream, then use pqrelay resend "
                 "at the source, or pqrelay mirror",
                 marker->id, show_amount(look.missing, "file").text, look.names,
                 look.missing > NAMED_MOST ? ", ..." : "");
    else
        snprintf(shortfall, SHORTFALL_SIZE,
                 "%.120s came without the list of its members, and the %s here cannot be shown to "
                 "be all; mirror the rest, or upgrade any relay of release 1 on the way and use "
                 "pqrelay resend on its folder at the source",
                 marker->id, show_amount(look.present, "file").text);
    free(look.prefix);
    return whole;
}
