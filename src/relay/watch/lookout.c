#include "relay/watch/lookout.h"

#include "base/bytes.h"
#include "base/file_system.h"
#include "base/units.h"
#include "relay/log.h"

#include <errno.h>
#include <linux/magic.h>

#define LOOK_EVERY (2 * SECOND)
#define RESCAN_WITH_EVENTS HOUR
#define RESCAN_WITHOUT (30 * SECOND)

/* A scan pauses while this many of its files are ready to go in. */
enum { SCAN_AHEAD = 32768 };

static bool is_remote(const char *directory)
{
    struct statfs system = {0};
    statfs(directory, &system);
    return network_file_system(&system) || system.f_type == FUSE_SUPER_MAGIC;
}

void lookout_init(lookout *eyes, source *from)
{
    *eyes = (lookout){.from = from,
                      .whole = {.from = from, .line = PENDING_FOUND},
                      .arrivals = {.from = from, .line = PENDING_NEW}};
    if (!ledger_when(from->book, LEDGER_BEGAN))
        ledger_set_when(from->book, LEDGER_BEGAN, clock_wall());
    if (from->self->line->from.kind == FROM_NOW && !ledger_when(from->book, LEDGER_SCANNED))
        eyes->whole.skip_until = ledger_when(from->book, LEDGER_BEGAN);
}

void lookout_clear(lookout *eyes)
{
    scan_clear(&eyes->whole);
    scan_clear(&eyes->arrivals);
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
    if (cause || eyes->tree)
        return;
    eyes->top = top;
    eyes->tree = events_new();
    eyes->next_scan = 0;
    from->remote = is_remote(from->options->directory);
}

/* A close may be among what was lost. */
static void recover_from_overflow(lookout *eyes)
{
    log_warn("inotify overflow: events were lost, so the whole tree is scanned again (see "
             "fs.inotify.max_queued_events)");
    pending *waiting = &eyes->from->waiting;
    for (pending_file *file; (file = TAILQ_FIRST(&waiting->lines[PENDING_WRITING]));)
        pending_move(waiting, file, PENDING_SETTLING);
    eyes->next_scan = 0;
}

static void note_file_event(source *from, event_kind kind, const char *path)
{
    pending_file *file = pending_find(&from->waiting, path);
    /* The event may come from a folder that has left the tree, and whose name is in use again. */
    if (kind == EVENT_GONE && file && !source_stat(from, path, &(struct stat){0}))
        pending_drop(&from->waiting, file);
    if (kind == EVENT_GONE || (!file && !filter_takes(&from->paths, path)))
        return;
    pending_line line = kind == EVENT_COMPLETE  ? PENDING_CLOSED
                        : kind == EVENT_WRITTEN ? PENDING_WRITING
                                                : PENDING_SETTLING;
    if (kind == EVENT_TOUCHED && file)
        line = file->line >= PENDING_FAULTY ? PENDING_CLOSED : file->line;
    if (file)
        pending_move(&from->waiting, file, line);
    else
        pending_add(&from->waiting, path, line);
}

static void note_event(void *context, event_kind kind, const char *path)
{
    lookout *eyes = context;
    if (kind == EVENT_OVERFLOW)
        recover_from_overflow(eyes);
    else if (kind == EVENT_TOP_GONE)
        eyes->stale = true;
    else if (kind != EVENT_FOLDER)
        note_file_event(eyes->from, kind, path);
    else if (filter_enters(&eyes->from->paths, path))
        scan_add(&eyes->arrivals, path);
}

static int64_t rescan_period(const lookout *eyes)
{
    if (eyes->from->options->rescan)
        return eyes->from->options->rescan;
    return eyes->from->remote || eyes->warned ? RESCAN_WITHOUT : RESCAN_WITH_EVENTS;
}

static void warn_of_unwatched(lookout *eyes, int cause)
{
    eyes->warned = true;
    eyes->next_scan = MIN(eyes->next_scan, clock_steady() + rescan_period(eyes));
    log_warn("some folders cannot be watched (%s), so their files are found only by a scan, every "
             "%s: raise fs.inotify.max_user_watches or max_user_instances",
             strerror(cause), show_duration(rescan_period(eyes)).text);
}

static void finish_scan(lookout *eyes)
{
    eyes->whole.skip_until = 0;
    ledger_set_when(eyes->from->book, LEDGER_SCANNED, clock_wall());
    events_prune(eyes->tree);
    if (eyes->next_scan) /* unless another was asked for meanwhile */
        eyes->next_scan = clock_steady() + rescan_period(eyes);
}

/* Returns whether it could go on at once. */
static bool advance(lookout *eyes, scan *walk)
{
    if (!scan_is_busy(walk) || eyes->from->waiting.counts[walk->line] >= SCAN_AHEAD)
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
    if (now >= eyes->next_scan && !scan_is_busy(&eyes->whole)) {
        scan_add(&eyes->whole, "");
        eyes->next_scan = INT64_MAX;
    }
    bool more = advance(eyes, &eyes->arrivals);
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
