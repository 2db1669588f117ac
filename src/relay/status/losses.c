#include "relay/status/losses.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <stdio.h>

static const char *place_of(const snapshot *look, const pq_gap *gap)
{
    return *gap->where ? gap->where : look->config->name;
}

/* Each reader has its own id for an eviction, but its period tells which products went. */
static bool covers(const snapshot *look, const pq_gap *whole, const pq_gap *part)
{
    if (!memcmp(whole->id, part->id, sizeof whole->id))
        return whole->count >= part->count;
    return whole->reason == PQ_GAP_EVICTED && part->reason == PQ_GAP_EVICTED && part->to &&
           whole->from <= part->from && whole->to >= part->to && whole->count >= part->count &&
           !strcmp(place_of(look, whole), place_of(look, part));
}

/* `later` takes in `earlier`, if they are one loss. */
static bool join(const snapshot *look, const pq_gap_entry *earlier, pq_gap_entry *later)
{
    if (covers(look, &earlier->gap, &later->gap))
        later->gap = earlier->gap;
    else if (!covers(look, &later->gap, &earlier->gap))
        return false;
    char both[2 * sizeof later->who + 2];
    snprintf(both, sizeof both, "%s, %s", earlier->who, later->who);
    if (strlen(both) >= sizeof later->who)
        snprintf(both, sizeof both, "%.*s and others", (int)strcspn(earlier->who, ","),
                 earlier->who);
    text_copy(later->who, sizeof later->who,
              strcmp(earlier->who, later->who) ? both : earlier->who);
    return true;
}

void losses_merge_gaps(snapshot *look)
{
    size_t kept = 0;
    for (size_t i = 0; i < look->gap_count; i++) {
        size_t later = i + 1;
        while (later < look->gap_count && !join(look, &look->gaps[i], &look->gaps[later]))
            later++;
        if (later == look->gap_count)
            look->gaps[kept++] = look->gaps[i];
    }
    look->gap_count = kept;
}

static void check_reader(snapshot *look, const char *name, uint64_t seq, bool is_ldm)
{
    if (!look->stats.has_evicted || seq + 1 >= look->stats.oldest_seq)
        return;
    overrun *found = &look->overruns[look->overrun_count++];
    text_copy(found->name, sizeof found->name, name);
    found->is_ldm = is_ldm;
    found->products = MIN(look->stats.oldest_seq - 1 - seq, MAX(look->stats.evicted, 1));
}

/* One that came back from another address has another row. */
static bool is_superseded(const snapshot *look, const counter_entry *link)
{
    for (size_t i = 0; link->state == ROW_DOWN && i < look->entry_count; i++) {
        const counter_entry *other = &look->entries[i];
        if (other->kind == link->kind && !other->configured && !strcmp(other->name, link->name) &&
            other->state_since > link->state_since)
            return true;
    }
    return false;
}

/* A hold that gives way is in the gap log at once, so only readers without one are looked at. */
void losses_find_overruns(snapshot *look, const pq_cursor_state *cursors, size_t count)
{
    look->overruns = must_alloc(look->entry_count + count + 1, sizeof *look->overruns);
    for (size_t i = 0; i < look->entry_count; i++) {
        const counter_entry *link = &look->entries[i];
        if (link->next_seq && !link->held && !snapshot_forgets(look, link) &&
            !is_superseded(look, link))
            check_reader(look, link->name, link->next_seq - 1,
                         snapshot_protocol(look, link) == PROTOCOL_LDM);
    }
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + count; cursor++) {
        const config_line *line = config_line_of_cursor(look->config, cursor);
        if (line && line->kind != CONFIG_ALLOW && cursor->kind != PQ_CURSOR_INBOUND &&
            !cursor->hold.held)
            check_reader(look, line->label, cursor->position.seq, false);
    }
}

uint64_t losses_total(const snapshot *look, int64_t since, size_t *gaps)
{
    uint64_t products = 0;
    *gaps = 0;
    for (const pq_gap_entry *entry = look->gaps; entry < look->gaps + look->gap_count; entry++) {
        if (entry->logged < since)
            continue;
        ++*gaps;
        products += MIN(entry->gap.count, UINT64_MAX - products);
    }
    return products;
}
