#include "relay/status/problems/hold_problems.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "product/gap.h"
#include "relay/link/part_holds.h"

#include <ctype.h>
#include <stdlib.h>

#define FULL_SOON (6 * HOUR)
#define UNDELIVERED_LASTS HOUR

/* A reader moves only between products, so it also gets the time that the largest might take. */
#define STALLED (5 * MINUTE)
#define SLOW_BYTES_PER_SECOND 5000000

/* For a command that can be pasted into a shell. */
static void put_word(FILE *out, const char *word)
{
    bool plain = true;
    for (const char *at = word; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("_-./:", *at));
    fputs(plain ? " " : " '", out);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    fputs(plain ? "" : "'", out);
}

static const char *how_to_see_why(const snapshot *look, const hold_view *hold)
{
    return snapshot_protocol(look, hold->reader) == PROTOCOL_USW
               ? "see why it is slow, with pqrelay status there"
               : "see why it is slow, in that server's log";
}

static char *hold_remedy(const snapshot *look, const hold_view *hold)
{
    const char *first = hold->orphan                            ? "put its line back"
                        : hold->cursor.kind == PQ_CURSOR_FILING ? "get its filing going"
                        : hold->connected                       ? how_to_see_why(look, hold)
                                                                : "bring it back";
    char *text;
    size_t size;
    FILE *out = must_open_text(&text, &size);
    fprintf(out, "%s, or give up what it holds with: pqrelay release", first);
    put_word(out, look->config->path);
    put_word(out, hold->cursor.name);
    fclose(out);
    return text;
}

static char *hold_outlook(const hold_view *hold)
{
    const pq_lag *held = &hold->cursor.lag;
    if (hold->cursor.blocking)
        return must_format("the queue is full and sources are waiting (%s held)",
                           show_size(held->bytes).text);
    if (!held->products)
        return must_copy("nothing is held for it yet");
    if (hold->until_full < 0)
        return must_format("%s is held for it", show_size(held->bytes).text);
    return must_format("the queue is full in %s%s",
                       show_duration(MAX(hold->until_full / SECOND, 1) * SECOND).text,
                       hold->gives_way ? ", and hold-max then drops its oldest products" : "");
}

bool check_progress(problems *found, const hold_view *hold)
{
    const snapshot *look = found->look;
    const pq_cursor_state *cursor = &hold->cursor;
    const counter_entry *reader = hold->reader;
    bool expected = hold->connected || (hold->worker && cursor->kind == PQ_CURSOR_FILING);
    bool explained = reader && (reader->state == ROW_BLOCKED || reader->failing);
    if (!cursor->lag.products || hold->advancing || !expected || explained)
        return false;
    int64_t idle = MIN(hold->age, look->now - MAX(cursor->moved, counters_started(look->counters)));
    if (reader && reader->state != ROW_DOWN)
        idle = MIN(idle, look->now - reader->state_since);
    uint64_t largest = MIN(cursor->lag.bytes, look->stats.limits.max_product);
    if (idle < STALLED + (int64_t)(largest / SLOW_BYTES_PER_SECOND) * SECOND)
        return false;
    const char *name = hold->worker ? hold->worker : cursor->name;
    report(found, FAULT, "reader_stalled", name,
           must_copy(cursor->kind == PQ_CURSOR_FILING ? "look for a disk or a command that hangs"
                                                      : how_to_see_why(look, hold)),
           "%s has not advanced for %s, with %s waiting", name, since(found, look->now - idle).text,
           show_size(cursor->lag.bytes).text);
    return true;
}

/* A hold does not keep what a rule failed on, or a SEND's peer refused. */
static void check_undelivered(problems *found, const hold_view *hold)
{
    const snapshot *look = found->look;
    for (size_t i = look->gap_count; hold->worker && i-- > 0;) {
        const pq_gap_entry *entry = &look->gaps[i];
        bool failed = entry->gap.reason == PQ_GAP_FAILED;
        bool refused = entry->gap.reason == PQ_GAP_REFUSED || entry->gap.reason == PQ_GAP_UNFIT;
        if ((!failed && !refused) ||
            look->now - MAX(entry->logged, entry->gap.to) > UNDELIVERED_LASTS ||
            strncmp(entry->who, hold->worker, sizeof entry->who - 1) != 0)
            continue;
        report(found, FAULT, "undelivered", hold->worker,
               must_copy(failed
                             ? "mend the cause, which the log has, then pqrelay rewind; retry= "
                               "tries commands again"
                             : "narrow the line, or mend what the log names and send them again"),
               "%s went on without delivering: %s", hold->worker, gap_show(&entry->gap).text);
        return;
    }
}

void check_hold(problems *found, const hold_view *hold)
{
    const snapshot *look = found->look;
    if (!strcmp(hold->cursor.name, UNTAKEN_PARTS)) /* check_parts() has the cause */
        return;
    check_undelivered(found, hold);
    bool blocking = hold->cursor.blocking;
    bool filling = hold->until_full >= 0 && hold->until_full < FULL_SOON;
    if ((!blocking && check_progress(found, hold)) || (hold->connected && !blocking && !filling))
        return;
    const char *code = "hold_behind", *doing = "is behind by";
    int64_t span = hold->age;
    if (hold->orphan)
        code = "hold_orphaned", doing = "has no line in the config, and has been away";
    else if (!hold->connected)
        code = "hold_away", doing = "has been away";
    else if (!hold->advancing)
        doing = "has not advanced for", span = MIN(span, look->now - hold->cursor.moved);
    if (!hold->connected)
        span = hold->away;

    bool stuck = blocking && !hold->advancing;
    bool stranded = hold->orphan && hold->cursor.lag.products;
    char *outlook = hold_outlook(hold);
    report(found, stuck || stranded ? FAULT : WARNING, stuck ? "hold_blocking" : code,
           hold->cursor.name, hold_remedy(look, hold), "hold %s %s %s; %s", hold->cursor.name,
           doing, since(found, look->now - span).text, outlook);
    free(outlook);
}
