/* Takes a snapshot, and works out how long each hold leaves. */
#include "relay/status/snapshot.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "pq/reader.h"
#include "relay/status/losses.h"
#include "relay/status/problems/audit_problems.h"
#include "relay/worker/queue_claim.h"

#include <stdlib.h>

#define RATE_WINDOW (5 * SECOND)

/* A hold that has not moved for this long is not advancing. A backlog younger than this is a burst
 * in transit, which predicts nothing. */
#define STALL (10 * SECOND)

/* Above what heartbeats make: a link that is in the middle of a large product. */
#define BUSY_BYTES_PER_SECOND 2000

#define FORGOTTEN DAY
#define FAR_OFF (3650 * DAY)

static int give_up(void *context, const char *message)
{
    (void)context, (void)message;
    return 1;
}

static pq_status open_queue(const char *path, pq **queue, pq_error *error)
{
    return pq_open(path, &(pq_options){.notice = give_up}, queue, error);
}

static double seconds(int64_t duration)
{
    return (double)duration / SECOND;
}

static double rate_received(const snapshot *look)
{
    double sum = 0;
    for (size_t i = 0; i < look->entry_count; i++)
        sum += look->entries[i].kind == ROW_LINK_IN ? look->entries[i].bytes_per_second : 0;
    return sum;
}

/* A large product enters the index only once it is whole, and a catch-up inserts nothing. */
static void measure_flow(snapshot *look)
{
    look->bytes_per_second = MAX(look->bytes_per_second, rate_received(look));
    look->flow = look->bytes_per_second;
    for (size_t i = 0; i < look->entry_count; i++) {
        const counter_entry *entry = &look->entries[i];
        look->flow = MAX(look->flow, entry->bytes_per_second);
        if (entry->state == ROW_UP)
            look->backlog = MAX(look->backlog, MAX(entry->backlog, entry->lag_products));
    }
}

/* The queue's index by time gives a rate from one look. */
static pq_status measure_rate(snapshot *look, pq *queue, pq_error *error)
{
    int64_t since = look->now - RATE_WINDOW;
    if (look->stats.newest_time < since)
        return PQ_OK;
    pq_reader *reader = NULL;
    pq_lag recent;
    pq_status status = pq_reader_new(queue, NULL, PQ_READ_UNVERIFIED, &reader, error);
    if (status == PQ_OK)
        status = pq_reader_seek_time(reader, since, error);
    if (status == PQ_OK)
        status = pq_lag_after(queue, pq_reader_position(reader).seq, &recent, error);
    pq_reader_close(reader);
    if (status != PQ_OK)
        return status;
    if (look->stats.has_evicted && look->stats.oldest_time > since)
        since = MIN(look->stats.oldest_time, look->now - MILLISECOND);
    look->bytes_per_second = (double)recent.bytes / seconds(look->now - since);
    look->products_per_second = (double)recent.products / seconds(look->now - since);
    return PQ_OK;
}

const counter_entry *snapshot_worker(const snapshot *look, const char *label)
{
    for (const counter_entry *entry = look->entries; entry < look->entries + look->entry_count;
         entry++)
        if (entry->kind == ROW_WORKER && !strncmp(entry->name, label, sizeof entry->name - 1))
            return entry;
    return NULL;
}

const counter_entry *snapshot_link_of(const snapshot *look, const counter_entry *worker)
{
    for (size_t i = 0; worker && i < look->entry_count; i++) {
        const counter_entry *entry = &look->entries[i];
        if (entry->kind != ROW_WORKER && entry->configured && entry->owner == worker->number)
            return entry;
    }
    return NULL;
}

const char *snapshot_owner(const snapshot *look, const counter_entry *link)
{
    for (size_t i = 0; i < look->entry_count; i++)
        if (look->entries[i].number == link->owner)
            return look->entries[i].name;
    return "link";
}

link_protocol snapshot_protocol(const snapshot *look, const counter_entry *link)
{
    for (const counter_entry *worker = look->entries;
         link && worker < look->entries + look->entry_count; worker++)
        if (worker->number == link->owner &&
            (worker->protocol == PROTOCOL_LDM || worker->protocol == PROTOCOL_NGAS))
            return (link_protocol)worker->protocol;
    return PROTOCOL_USW;
}

/* Of the rows with a subscriber's name, the one that is up, or else was last. */
static const counter_entry *subscriber(const snapshot *look, const char *name)
{
    const counter_entry *best = NULL;
    for (size_t i = 0; i < look->entry_count; i++) {
        const counter_entry *entry = &look->entries[i];
        if (entry->kind != ROW_LINK_OUT || entry->configured || strcmp(entry->name, name) != 0)
            continue;
        if (entry->held && entry->state != ROW_DOWN)
            return entry;
        if (!best || entry->state_since > best->state_since)
            best = entry;
    }
    return best;
}

bool snapshot_forgets(const snapshot *look, const counter_entry *link)
{
    return !link->configured && link->state == ROW_DOWN &&
           look->now - link->state_since >= FORGOTTEN;
}

static void find_reader(const snapshot *look, hold_view *hold)
{
    const config_line *line = config_line_of_cursor(look->config, &hold->cursor);
    hold->orphan = !line && !hold->cursor.open;
    hold->worker = line && line->kind != CONFIG_ALLOW ? line->label : NULL;
    if (!hold->worker)
        hold->reader = subscriber(look, hold->cursor.name);
    else if (line->kind == CONFIG_SEND)
        hold->reader = snapshot_link_of(look, snapshot_worker(look, line->label));
    else
        hold->reader = snapshot_worker(look, line->label);
}

static double share_of(const pq_stats *stats, const pq_lag *held)
{
    if (!held->products || !stats->products)
        return 0;
    double overhead = (double)(stats->used_bytes - MIN(stats->bytes, stats->used_bytes));
    double bytes =
        (double)held->bytes + overhead * (double)held->products / (double)stats->products;
    double slots = (double)held->products / (double)stats->limits.slots;
    return MIN(1, MAX(bytes / (double)stats->limits.size, slots));
}

/* How fast what is held grows, as a fraction of itself a second. For a stopped reader, the average
 * since it stopped, which bursts do not upset; for one that moves, what comes less what goes. */
static double growth_of(const snapshot *look, const hold_view *hold)
{
    if (!hold->cursor.lag.products || (hold->connected && hold->age < STALL))
        return 0;
    if (!hold->advancing || !hold->reader)
        return 1 / seconds(MAX(hold->age, STALL));
    return (look->bytes_per_second - hold->reader->bytes_per_second) /
           (double)MAX(hold->cursor.lag.bytes, 1);
}

static void foresee(const snapshot *look, hold_view *hold)
{
    const pq_cursor_state *cursor = &hold->cursor;
    double growth = growth_of(look, hold);
    hold->until_full = cursor->blocking ? 0 : -1;
    if (cursor->blocking || growth <= 0 || hold->share <= 0)
        return;
    double full = (1 / hold->share - 1) / growth;
    const pq_hold *limit = &cursor->hold;
    hold->gives_way =
        (limit->max_bytes && (double)limit->max_bytes < (double)cursor->lag.bytes / hold->share) ||
        (limit->max_age && seconds(limit->max_age - hold->age) < full);
    if (full < seconds(FAR_OFF))
        hold->until_full = (int64_t)(full * SECOND);
}

static void view_hold(const snapshot *look, hold_view *hold)
{
    const pq_cursor_state *cursor = &hold->cursor;
    find_reader(look, hold);
    const counter_entry *reader = hold->reader;
    bool left = reader && reader->state == ROW_DOWN;
    bool busy = reader && reader->wire_bytes_per_second > BUSY_BYTES_PER_SECOND;
    hold->connected = cursor->open && !(left && reader->configured);
    hold->advancing = hold->connected && (busy || look->now - cursor->moved < STALL);
    hold->share = share_of(&look->stats, &cursor->lag);
    hold->age = cursor->lag.oldest ? MAX(look->now - cursor->lag.oldest, 0) : 0;
    if (!hold->connected) {
        bool seen = left && reader->state_since > cursor->moved && reader->wire_bytes;
        hold->away = MAX(look->now - (seen ? reader->state_since : cursor->moved), 0);
    }
    foresee(look, hold);
}

/* A link that is down stops reporting, but its hold still knows how far behind it is. */
static void carry_lag(snapshot *look, const hold_view *hold)
{
    const counter_entry *reader = hold->reader;
    if (!reader || reader->kind != ROW_LINK_OUT || reader->state != ROW_DOWN)
        return;
    counter_entry *link = &look->entries[reader - look->entries];
    link->lag_products = hold->cursor.lag.products;
    link->lag_bytes = hold->cursor.lag.bytes;
    link->lag_us = (uint64_t)hold->age;
}

static pq_status read_holds(snapshot *look, pq *queue, pq_error *error)
{
    pq_cursor_state *cursors;
    size_t count;
    pq_status status = pq_cursor_list(queue, &cursors, &count, error);
    if (status != PQ_OK)
        return status;
    look->holds = must_alloc(count + 1, sizeof *look->holds);
    look->filers = must_alloc(count + 1, sizeof *look->filers);
    for (size_t i = 0; i < count; i++) {
        bool held = cursors[i].hold.held && cursors[i].kind != PQ_CURSOR_INBOUND;
        if (!held && cursors[i].kind != PQ_CURSOR_FILING)
            continue;
        hold_view *hold =
            held ? &look->holds[look->hold_count++] : &look->filers[look->filer_count++];
        hold->cursor = cursors[i];
        view_hold(look, hold);
        carry_lag(look, hold);
    }
    losses_find_overruns(look, cursors, count);
    free(cursors);
    return PQ_OK;
}

static pq_status read_queue(snapshot *look, pq **queue, pq_error *error)
{
    pq_status status = *queue ? PQ_OK : open_queue(look->config->queue, queue, error);
    if (status == PQ_OK)
        status = pq_stat(*queue, &look->stats, error);
    if (status == PQ_OK)
        status = measure_rate(look, *queue, error);
    measure_flow(look);
    if (status == PQ_OK)
        status = read_holds(look, *queue, error);
    if (status == PQ_OK)
        status = pq_gap_list(*queue, look->gaps, &look->gap_count, error);
    losses_merge_gaps(look);
    return status;
}

snapshot *snapshot_take(const config *settings, const counters *table, pq **queue)
{
    snapshot *look = must_alloc(1, sizeof *look);
    look->config = settings;
    look->counters = table;
    look->now = clock_wall();
    look->entries = counters_read(table, &look->entry_count);
    read_audit_counts(look);
    int claimant = queue_claimant(settings->queue); /* the claim comes before any worker */
    look->queue_replaced =
        look->entry_count && claimant >= 0 && claimant != counters_supervisor(table);
    look->queue_error.status = read_queue(look, queue, &look->queue_error);
    return look;
}

void snapshot_free(snapshot *look)
{
    free(look->entries);
    free(look->holds);
    free(look->filers);
    free(look->overruns);
    free(look);
}
