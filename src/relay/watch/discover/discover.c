#include "relay/watch/discover/discover.h"

#include "base/bytes.h"
#include "base/units.h"
#include "relay/common/log.h"
#include "relay/watch/discover/mounts.h"

#include <errno.h>

#define LOOK_EVERY (2 * SECOND)
#define RESCAN_WITH_EVENTS HOUR
#define RESCAN_WITHOUT (30 * SECOND)

void lookout_init(lookout *eyes, source *from)
{
    *eyes = (lookout){.from = from,
                      .whole = {.from = from, .line = PENDING_FOUND},
                      .arrivals = {.from = from, .line = PENDING_NEW},
                      .remote = {.from = from, .line = PENDING_FOUND, .routine = true}};
    if (!ledger_when(from->book, LEDGER_BEGAN))
        ledger_set_when(from->book, LEDGER_BEGAN, clock_wall());
    if (from->self->line->from.kind == FROM_NOW && !ledger_when(from->book, LEDGER_SCANNED))
        eyes->whole.skip_until = ledger_when(from->book, LEDGER_BEGAN);
}

void lookout_clear(lookout *eyes)
{
    scan_clear(&eyes->whole);
    scan_clear(&eyes->arrivals);
    scan_clear(&eyes->remote);
    source_forget_folders(eyes->from);
    events_free(eyes->tree);
    eyes->tree = NULL;
}

int lookout_fd(const lookout *eyes)
{
    return eyes->tree ? events_fd(eyes->tree) : -1;
}

bool lookout_is_skipping(const lookout *eyes)
{
    return eyes->whole.skip_until && !eyes->missing;
}

static void note_folder(void *context, const char *path)
{
    lookout *eyes = context;
    if (filter_enters(&eyes->from->paths, path))
        scan_add(&eyes->arrivals, path);
}

/* The whole scan is for what an unmounted disk had covered. */
static void look_at_mounts(lookout *eyes)
{
    const char *directory = eyes->from->options->directory;
    if (mounts_below(directory, NULL, NULL) == eyes->mounts)
        return;
    source_forget_folders(eyes->from);
    eyes->mounts = mounts_below(directory, note_folder, eyes);
    eyes->next_scan = 0;
}

/* Nothing is said when a disk is mounted over the directory, or a link to it is changed. */
static void look_at_top(lookout *eyes)
{
    source *from = eyes->from;
    struct stat top;
    int cause = stat(from->options->directory, &top) != 0 ? errno
                : S_ISDIR(top.st_mode)                    ? 0
                                                          : ENOTDIR;
    if (cause || eyes->stale || top.st_dev != eyes->top.st_dev || top.st_ino != eyes->top.st_ino)
        lookout_clear(eyes);
    if (cause && cause != eyes->missing)
        log_warn("%s: %s; waiting for it", from->options->directory, strerror(cause));
    eyes->missing = cause;
    eyes->stale = false;
    if (eyes->tree) {
        look_at_mounts(eyes);
    } else if (!cause) {
        eyes->top = top;
        eyes->tree = events_new();
        eyes->mounts = mounts_below(from->options->directory, NULL, NULL);
        eyes->next_scan = 0;
    }
}

/* Files that come after this wait for the scan that finds what was missed. */
static void note_loss(lookout *eyes)
{
    pending *waiting = &eyes->from->waiting;
    if (!eyes->lost)
        eyes->lost = pending_now(waiting, "").time;
    if (!waiting->lost_since)
        waiting->lost_since = eyes->lost;
    eyes->next_scan = 0;
}

/* A close may be among what was lost. */
static void recover_from_overflow(lookout *eyes)
{
    log_warn("inotify overflow: events were lost, so the whole tree is scanned again (see "
             "fs.inotify.max_queued_events)");
    pending *waiting = &eyes->from->waiting;
    for (pending_file *file; (file = TAILQ_FIRST(&waiting->lines[PENDING_WRITING]));)
        pending_move(waiting, file, PENDING_SETTLING);
    note_loss(eyes);
}

static void note_file_event(lookout *eyes, event_kind kind, const char *path)
{
    source *from = eyes->from;
    pending *waiting = &from->waiting;
    pending_file *file = pending_find(waiting, path);
    /* The event may come from a folder that has left the tree, and whose name is in use again. */
    if (kind == EVENT_GONE && file && !source_stat(from, path, &(struct stat){0}) &&
        source_is_missing(errno))
        pending_drop(waiting, file);
    if (kind == EVENT_GONE || (!file && !filter_takes(&from->paths, path)))
        return;
    if (!file && waiting->finished[PENDING_CLOSED] >= (size_t)2 * SOURCE_FILES_MOST)
        note_loss(eyes);
    else if (kind != EVENT_TOUCHED)
        pending_add_written(waiting, path,
                            kind == EVENT_COMPLETE  ? PENDING_CLOSED
                            : kind == EVENT_WRITTEN ? PENDING_WRITING
                                                    : PENDING_SETTLING);
    else if (!file)
        pending_add(waiting, path, PENDING_SETTLING);
    else
        pending_move(waiting, file, file->line >= PENDING_FAULTY ? PENDING_CLOSED : file->line);
}

static void note_event(void *context, event_kind kind, const char *path)
{
    lookout *eyes = context;
    if (kind == EVENT_OVERFLOW)
        recover_from_overflow(eyes);
    else if (kind == EVENT_TOP_GONE)
        eyes->stale = true;
    else if (kind == EVENT_UNMOUNT)
        eyes->mounts++; /* the same may be back by the next look */
    else if (kind == EVENT_FOLDER)
        note_folder(eyes, path);
    else
        note_file_event(eyes, kind, path);
}

static int64_t rescan_period(const lookout *eyes)
{
    const source *from = eyes->from;
    if (from->options->rescan)
        return from->options->rescan;
    bool remote = from->remote_count && !*from->remote_folders[0];
    return remote || eyes->warned ? RESCAN_WITHOUT : RESCAN_WITH_EVENTS;
}

static void warn_of_unwatched(lookout *eyes, int cause)
{
    eyes->warned = true;
    eyes->next_scan = MIN(eyes->next_scan, clock_steady() + rescan_period(eyes));
    log_warn("some folders cannot be watched (%s), so their files are found only by a scan, every "
             "%s: raise fs.inotify.max_user_watches or max_user_instances",
             strerror(cause), show_duration(rescan_period(eyes)).text);
}

static void start_scans(lookout *eyes, int64_t now)
{
    source *from = eyes->from;
    if (from->overlooked && from->waiting.counts[PENDING_FAULTY] < SOURCE_FILES_MOST / 2) {
        from->overlooked = false;
        eyes->next_scan = 0;
    }
    if (now >= eyes->next_scan && !scan_is_busy(&eyes->whole)) {
        eyes->whole.routine = eyes->next_scan != 0;
        eyes->whole.not_before = eyes->lost;
        scan_add(&eyes->whole, "");
        eyes->next_scan = INT64_MAX;
        eyes->lost = 0;
    }
    if (scan_is_busy(&eyes->remote) || !from->remote_count) {
        eyes->next_remote_scan = now + RESCAN_WITHOUT;
    } else if (now >= eyes->next_remote_scan && !from->options->rescan) {
        for (size_t i = 0; i < from->remote_count && *from->remote_folders[0]; i++)
            scan_add(&eyes->remote, from->remote_folders[i]);
    }
}

static void finish_scan(lookout *eyes)
{
    eyes->from->waiting.lost_since = eyes->lost;
    eyes->whole.skip_until = 0;
    ledger_set_when(eyes->from->book, LEDGER_SCANNED, clock_wall());
    events_prune(eyes->tree);
    if (eyes->next_scan) /* unless another was asked for meanwhile */
        eyes->next_scan = clock_steady() + rescan_period(eyes);
}

/* Returns whether it could go on at once. It pauses while many of its files wait. */
static bool advance(lookout *eyes, scan *walk)
{
    if (!scan_is_busy(walk) || eyes->from->waiting.finished[walk->line] >= SOURCE_FILES_MOST)
        return false;
    scan_step(walk, eyes->tree);
    if (walk->unwatched && !eyes->warned)
        warn_of_unwatched(eyes, walk->unwatched);
    if (walk == &eyes->whole && !scan_is_busy(walk))
        finish_scan(eyes);
    return true;
}

int64_t lookout_step(lookout *eyes)
{
    int64_t now = clock_steady();
    if (eyes->tree)
        events_read(eyes->tree, note_event, eyes);
    if (eyes->stale || now >= eyes->next_look) {
        look_at_top(eyes);
        eyes->next_look = now + LOOK_EVERY;
    }
    if (!eyes->tree)
        return eyes->next_look;
    start_scans(eyes, now);
    bool more = advance(eyes, &eyes->arrivals);
    more |= advance(eyes, &eyes->remote);
    if (advance(eyes, &eyes->whole) || more)
        return now;
    return scan_is_busy(&eyes->whole) ? eyes->next_look : MIN(eyes->next_look, eyes->next_scan);
}

void lookout_revisit(lookout *eyes, const char *path)
{
    struct stat status;
    if (source_stat(eyes->from, path, &status) && S_ISDIR(status.st_mode))
        scan_add(&eyes->arrivals, path);
    else if (!pending_find(&eyes->from->waiting, path))
        pending_add(&eyes->from->waiting, path, PENDING_NEW);
}
