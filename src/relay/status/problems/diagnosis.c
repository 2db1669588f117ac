/* Reads a snapshot for trouble. */
#include "relay/status/problems/diagnosis.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "pq/inspect.h"
#include "product/file_state.h"
#include "product/gap.h"
#include "relay/config/ldm/home.h"
#include "relay/records/receipts.h"
#include "relay/status/json.h"
#include "relay/status/losses.h"
#include "relay/status/mirror/mirrors.h"
#include "relay/status/problems/audit_problems.h"
#include "relay/status/problems/hold_problems.h"
#include "relay/status/problems/part_problems.h"
#include "relay/status/problems/store_problems.h"
#include "relay/status/problems/watch_problems.h"
#include "relay/worker/counters_file.h"

#include <stdlib.h>
#include <sys/stat.h>

#define RECENT_ERROR (15 * MINUTE)
#define RECENT_LIMIT (30 * SECOND)
#define RECENT_GAP HOUR
#define FAR_BEHIND (5 * MINUTE)

#define LDM_OVERRUN                                                                                \
    "no hold can be kept for an LDM: enlarge this queue, or see why that LDM is slow or away"

static void check_queue(problems *found)
{
    const snapshot *look = found->look;
    if (look->queue_replaced)
        report(found, FAULT, "queue_replaced", "queue",
               must_copy(
                   "put it back; or stop the sources, let the holds drain, and restart the relay"),
               "%s has been deleted, moved or replaced, so what the relay takes in would not "
               "survive a restart",
               look->config->queue);
    else if (look->queue_error.status != PQ_OK)
        report(found, FAULT, "queue_unavailable", "queue",
               must_copy("mend that, and the relay goes on by itself"),
               "the queue does not answer: %s", look->queue_error.message);
    else if (look->stats.sync_failed)
        report(found, FAULT, "sync_failed", "queue",
               must_copy("check the disk, then restart the relay"),
               "the disk failed to sync %s, so nothing more is acknowledged", look->config->queue);
}

/* A program that is linked with LDM's library goes on using LDM's queue after a site's switch. */
static void check_ldm_queue(problems *found)
{
    const snapshot *look = found->look;
    const ldm_home *home = look->config->home;
    struct stat file;
    if (!home || stat(home->ldm_queue, &file) != 0 || pq_starts_as_queue(home->ldm_queue))
        return;
    int64_t written = nanoseconds(file.st_mtim) / 1000;
    if (written > counters_started(look->counters) && written <= clock_wall())
        report(found, FAULT, "ldm_queue_used", "queue",
               must_copy("stop that program, or give it an LDM of its own to REQUEST from; "
                         "ldmadmin restart then takes over what it has inserted"),
               "a program has written to LDM's own queue, %s, whose products this relay does not "
               "see",
               home->ldm_queue);
}

static bool is_watcher(const snapshot *look, const counter_entry *worker)
{
    for (size_t i = 0; i < look->config->line_count; i++) {
        const config_line *line = &look->config->lines[i];
        if (line->kind == CONFIG_WATCH && snapshot_worker(look, line->label) == worker)
            return true;
    }
    return false;
}

static bool a_hold_blocks(const snapshot *look)
{
    for (size_t i = 0; i < look->hold_count; i++)
        if (look->holds[i].cursor.blocking)
            return true;
    return false;
}

/* A watcher that waits for a hold is doing its job: any fault is the hold's. */
static bool waits_for_hold(const snapshot *look, const counter_entry *worker)
{
    return worker->state == ROW_BLOCKED && a_hold_blocks(look) && is_watcher(look, worker);
}

static bool is_stopped(int pid)
{
    char text[128];
    const char *name_end = strrchr(read_short_file(text, sizeof text, "/proc/%d/stat", pid), ')');
    return name_end && !strncmp(name_end, ") T", 3);
}

/* A stopped process leaves its rows as they were, so only the kernel can tell. */
static void check_process(problems *found, const char *name, int pid)
{
    if (is_stopped(pid))
        report(found, FAULT, "process_stopped", name,
               must_format("resume it with: kill -CONT %d", pid), "%s has been stopped by a signal",
               name);
}

static void check_worker(problems *found, const counter_entry *worker)
{
    if (worker->alive)
        check_process(found, worker->name, worker->pid);
    const char *name = worker->name;
    check_stored_files(found, worker);
    check_watched_files(found, worker);
    check_audited_files(found, worker);
    check_mirror(found, worker);
    const counter_entry *link = snapshot_link_of(found->look, worker);
    bool told = link && !strcmp(link->last_error, worker->last_error);
    bool recent = worker->last_error[0] && found->look->now - worker->error_time < RECENT_ERROR;
    if (worker->failing)
        report(found, FAULT, "worker_failing", name,
               remedy_of(worker->last_error,
                         "mend the cause, which the log has in full; it is restarted by itself"),
               "%s keeps failing (%s restarts): %s", name, show_count(worker->restarts).text,
               cause_of(worker->last_error).text);
    else if (waits_for_hold(found->look, worker))
        return;
    else if (worker->state == ROW_BLOCKED && !told)
        report(found, FAULT, "worker_blocked", name,
               remedy_of(worker->last_error, "mend that, and it goes on by itself"),
               "%s has been blocked for %s: %s", name, since(found, worker->state_since).text,
               cause_of(worker->last_error).text);
    else if (found->look->now - (int64_t)worker->turned_away_at < RECENT_LIMIT)
        report(found, FAULT, "connection_limit", name,
               remedy_of(worker->last_error, "see the log for more"), "%s: %s", name,
               cause_of(worker->last_error).text);
    else if (recent && !told && !worker->files_refused)
        report(found, WARNING, "worker_error", name,
               remedy_of(worker->last_error, "see the log for more"), "%s, %s ago: %s", name,
               since(found, worker->error_time).text, cause_of(worker->last_error).text);
}

char *link_subject(const snapshot *look, const counter_entry *link)
{
    if (link->configured)
        return must_copy(snapshot_owner(look, link));
    return must_format("%s %s (%s)", link->kind == ROW_LINK_IN ? "sender" : "subscriber",
                       link->name, link->peer);
}

static void check_link(problems *found, const counter_entry *link)
{
    char *subject = link_subject(found->look, link);
    char *title =
        *link->peer_name ? must_format("%s (%s)", link->peer_name, subject) : must_copy(subject);
    shown span = since(found, link->state_since);
    bool is_own = snapshot_protocol(found->look, link) == PROTOCOL_USW;
    if (link->state == ROW_BLOCKED)
        report(found, FAULT, "link_blocked", subject,
               remedy_of(link->last_error, "mend that, and it goes on by itself"),
               "%s has been blocked for %s: %s", title, span.text, cause_of(link->last_error).text);
    else if (link->state == ROW_DOWN && link->configured)
        report(found, FAULT, "link_down", subject,
               remedy_of(link->last_error,
                         "check that the server there is running and admits this host"),
               "%s has been down for %s: %s", title, span.text, cause_of(link->last_error).text);
    else if (link->state == ROW_UP && link->lag_us > (uint64_t)FAR_BEHIND)
        report(found, WARNING, "link_behind", subject,
               must_copy(is_own ? "if it is not catching up, measure the path with pqrelay probe"
                                : "if it is not catching up, check that host and the path, of "
                                  "which this protocol uses only one stream"),
               "%s is %s behind (%s in %s)", title, show_duration((int64_t)link->lag_us).text,
               show_size(link->lag_bytes).text, show_amount(link->lag_products, "product").text);
    free(subject);
    free(title);
}

/* A link has no row until its worker has got that far. */
static void check_line(problems *found, const config_line *line)
{
    const counter_entry *worker = snapshot_worker(found->look, line->label);
    if (worker && !worker->failing && !snapshot_link_of(found->look, worker))
        report(found, FAULT, "link_down", line->label, must_copy("if this lasts, see the log"),
               "%s is down: it has not started yet", line->label);
}

/* The link to or from an LDM that met this gap; or NULL. */
static const counter_entry *ldm_link_of(const snapshot *look, const pq_gap_entry *entry)
{
    for (const counter_entry *link = look->entries; link < look->entries + look->entry_count;
         link++) {
        if (snapshot_protocol(look, link) != PROTOCOL_LDM)
            continue;
        char *who = link->configured
                        ? must_copy(snapshot_owner(look, link))
                        : must_format("%s %s", link->kind == ROW_LINK_IN ? "sender" : "subscriber",
                                      link->name);
        size_t length = MIN(strlen(who), sizeof entry->who - 1); /* others may follow it */
        bool met = !strncmp(who, entry->who, length) && strchr(", ", entry->who[length]);
        free(who);
        if (met)
            return link;
    }
    return NULL;
}

static const char *gap_remedy(const pq_gap *gap, const counter_entry *ldm)
{
    bool subscribes = ldm && ldm->kind == ROW_LINK_OUT && !ldm->configured;
    if (subscribes && gap->reason == PQ_GAP_EVICTED && !gap->hops)
        return LDM_OVERRUN;
    if (subscribes && gap->reason == PQ_GAP_UNRESUMED && !gap->hops)
        return "enlarge this queue, or have that LDM's time-offset raised";
    if (ldm && ldm->kind == ROW_LINK_IN && gap->reason == PQ_GAP_TOO_BIG)
        return "enlarge this queue, or make room on its disk, as the log says";
    if (ldm && gap->reason == PQ_GAP_REFUSED && !gap->hops)
        return "mend the cause at that LDM; this relay's log has it";
    switch (gap->reason) {
    case PQ_GAP_EVICTED:
        return "hold for this reader (hold-for=, hold=yes), or enlarge that queue";
    case PQ_GAP_DAMAGED:
        return "check that relay's disk and memory, and run pqrelay verify there";
    case PQ_GAP_TOO_BIG:
        return "upgrade that receiver, if it runs release 1; or raise its max-product=";
    case PQ_GAP_UNRESUMED:
        return "nothing holds an LDM's queue: have it enlarged, or add a second upstream";
    case PQ_GAP_UNFIT:
        return "see that relay's log for the cause; protocol=usw carries any product";
    case PQ_GAP_FAILED:
        return "mend the cause, which the log has, then pqrelay rewind; retry= on the RULES line "
               "tries commands again";
    default:
        return "send again what is still needed, with pqrelay resend at the source";
    }
}

static void check_gaps(problems *found)
{
    const snapshot *look = found->look;
    size_t count;
    uint64_t lost = losses_total(look, look->now - RECENT_GAP, &count);
    if (!count)
        return;
    const pq_gap_entry *last = &look->gaps[look->gap_count - 1];
    char total[96] = "";
    if (count > 1 && lost)
        snprintf(total, sizeof total, ", of up to %s in all", show_amount(lost, "product").text);
    report(found, WARNING, "gap", last->who,
           mirror_remedy(look, last, gap_remedy(&last->gap, ldm_link_of(look, last))),
           "%s in the last hour%s, most recently at %s: %s", show_amount(count, "gap").text, total,
           last->who, gap_show(&last->gap).text);
}

static void check_overrun(problems *found, const overrun *reader)
{
    report(found, WARNING, "overrun", reader->name,
           must_copy(reader->is_ldm ? LDM_OVERRUN
                                    : gap_remedy(&(pq_gap){.reason = PQ_GAP_EVICTED}, NULL)),
           "%s has no hold, and has lost up to %s to eviction", reader->name,
           show_amount(reader->products, "product").text);
}

static void check_reload(problems *found)
{
    char refusal[ROW_ERROR_SIZE];
    if (counters_read_refusal(found->look->counters, refusal))
        report(found, WARNING, "reload_refused", "config",
               must_copy("see pqrelay check, mend it, and reload"),
               "the last reload was refused, and the old configuration runs: %s", refusal);
}

static void check_receipt_store(problems *found)
{
    receipts *store = receipts_open(found->look->config->queue, NULL);
    int64_t lost_at = receipts_lost_at(store);
    receipts_close(store);
    if (lost_at > found->look->now - DAY)
        report(found, WARNING, "receipts_lost", "receipts",
               must_copy("check the queue's disk; sources ask again for what they lack"),
               "the receipt store was damaged or removed, and was begun anew %s ago",
               since(found, lost_at).text);
}

json_t *diagnose(const snapshot *look)
{
    problems found = {look, json_array(), json_array()};
    /* Trouble spreads upstream: a blocked worker stops its hold, which stops the links. */
    check_queue(&found);
    check_ldm_queue(&found);
    check_process(&found, "the supervisor", counters_supervisor(look->counters));
    for (size_t i = 0; i < look->entry_count; i++)
        if (look->entries[i].kind == ROW_WORKER)
            check_worker(&found, &look->entries[i]);
    check_parts(&found);
    for (size_t i = 0; i < look->hold_count; i++)
        check_hold(&found, &look->holds[i]);
    for (size_t i = 0; i < look->filer_count; i++)
        check_progress(&found, &look->filers[i]);
    for (size_t i = 0; i < look->entry_count; i++)
        if (look->entries[i].kind != ROW_WORKER)
            check_link(&found, &look->entries[i]);
    for (size_t i = 0; i < look->config->line_count; i++) {
        const config_line *line = &look->config->lines[i];
        if (line->kind == CONFIG_REQUEST || line->kind == CONFIG_SEND)
            check_line(&found, line);
    }
    for (size_t i = 0; i < look->overrun_count; i++)
        check_overrun(&found, &look->overruns[i]);
    check_reload(&found);
    check_receipt_store(&found);
    check_gaps(&found);
    json_array_extend(found.faults, found.warnings);
    json_decref(found.warnings);
    return found.faults;
}
