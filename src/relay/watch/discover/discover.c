#include "relay/watch/discover/discover.h"

#include "base/bytes.h"
#include "base/units.h"
#include "relay/common/log.h"
#include "relay/watch/discover/mounts.h"

#include <errno.h>

#define LOOK_EVERY (2 * SECOND)
#define RESCAN_WITH_EVENTS HOUR
#define RESCAN_WITHOUT (30 * SECOND)

void discover_init(discovery *finding, watch_tree *tree)
{
    *finding = (discovery){.tree = tree,
                           .whole = {.tree = tree, .line = PENDING_FOUND},
                           .arrivals = {.tree = tree, .line = PENDING_NEW},
                           .remote = {.tree = tree, .line = PENDING_FOUND, .routine = true}};
    if (!ledger_when(tree->records, LEDGER_BEGAN))
        ledger_set_when(tree->records, LEDGER_BEGAN, clock_wall());
    if (tree->self->line->from.kind == FROM_NOW && !ledger_when(tree->records, LEDGER_SCANNED))
        finding->whole.skip_until = ledger_when(tree->records, LEDGER_BEGAN);
}

void discover_clear(discovery *finding)
{
    scan_clear(&finding->whole);
    scan_clear(&finding->arrivals);
    scan_clear(&finding->remote);
    tree_forget_folders(finding->tree);
    tree_inotify_free(finding->inotify);
    finding->inotify = NULL;
}

int discover_fd(const discovery *finding)
{
    return finding->inotify ? tree_inotify_fd(finding->inotify) : -1;
}

bool discover_is_skipping(const discovery *finding)
{
    return finding->whole.skip_until && !finding->missing;
}

static void note_folder(void *context, const char *path)
{
    discovery *finding = context;
    if (filter_enters(&finding->tree->paths, path))
        scan_add(&finding->arrivals, path);
}

/* The whole scan is for what an unmounted disk had covered. */
static void look_at_mounts(discovery *finding)
{
    const char *directory = finding->tree->options->directory;
    if (mounts_below(directory, NULL, NULL) == finding->mounts)
        return;
    tree_forget_folders(finding->tree);
    finding->mounts = mounts_below(directory, note_folder, finding);
    finding->next_scan = 0;
}

/* Nothing is said when a disk is mounted over the directory, or a link to it is changed. */
static void look_at_top(discovery *finding)
{
    watch_tree *tree = finding->tree;
    struct stat top;
    int cause = stat(tree->options->directory, &top) != 0 ? errno
                : S_ISDIR(top.st_mode)                    ? 0
                                                          : ENOTDIR;
    if (cause || finding->stale || top.st_dev != finding->top.st_dev ||
        top.st_ino != finding->top.st_ino)
        discover_clear(finding);
    if (cause && cause != finding->missing)
        log_warn("%s: %s; waiting for it", tree->options->directory, strerror(cause));
    finding->missing = cause;
    finding->stale = false;
    if (finding->inotify) {
        look_at_mounts(finding);
    } else if (!cause) {
        finding->top = top;
        tree_note_unseen(tree);
        finding->inotify = tree_inotify_new();
        finding->mounts = mounts_below(tree->options->directory, NULL, NULL);
        finding->next_scan = 0;
    }
}

/* Files that come after this wait for the scan that finds what was missed. */
static void note_loss(discovery *finding)
{
    pending *waiting = &finding->tree->waiting;
    if (!finding->lost)
        finding->lost = pending_now(waiting, "").time;
    if (!waiting->lost_since)
        waiting->lost_since = finding->lost;
    finding->next_scan = 0;
}

/* A close may be among what was lost. */
static void recover_from_overflow(discovery *finding)
{
    log_warn("inotify overflow: events were lost, so the whole tree is scanned again (see "
             "fs.inotify.max_queued_events)");
    tree_note_unseen(finding->tree);
    pending *waiting = &finding->tree->waiting;
    for (pending_file *file; (file = TAILQ_FIRST(&waiting->lines[PENDING_WRITING]));)
        pending_move(waiting, file, PENDING_SETTLING);
    note_loss(finding);
}

/* Whatever has its name next is another file, and must not replace it in an archive. */
static void note_gone(watch_tree *tree, const char *path)
{
    ledger_row row;
    if (!filter_takes(&tree->paths, path) || !ledger_get(tree->records, path, &row) || row.gone)
        return;
    row.identity = 0;
    if (!tree_stat(tree, path, &(struct stat){0}) && tree_is_missing(errno))
        row.gone = clock_wall();
    ledger_put(tree->records, &row);
}

static void note_file_event(discovery *finding, event_kind kind, const char *path)
{
    watch_tree *tree = finding->tree;
    pending *waiting = &tree->waiting;
    pending_file *file = pending_find(waiting, path);
    if (kind == EVENT_GONE)
        note_gone(tree, path);
    /* The event may come from a folder that has left the tree, and whose name is in use again. */
    if (kind == EVENT_GONE && file && !tree_stat(tree, path, &(struct stat){0}) &&
        tree_is_missing(errno))
        pending_drop(waiting, file);
    if (kind == EVENT_GONE || (!file && !filter_takes(&tree->paths, path)))
        return;
    if (!file && waiting->finished[PENDING_CLOSED] >= (size_t)2 * TREE_FILES_MOST)
        note_loss(finding);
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
    discovery *finding = context;
    if (kind == EVENT_LEFT) {
        ledger_end_identities(finding->tree->records, path);
        kind = EVENT_GONE;
    }
    if (kind == EVENT_OVERFLOW)
        recover_from_overflow(finding);
    else if (kind == EVENT_TOP_GONE)
        finding->stale = true;
    else if (kind == EVENT_UNMOUNT)
        finding->mounts++; /* the same may be back by the next look */
    else if (kind == EVENT_FOLDER)
        note_folder(finding, path);
    else
        note_file_event(finding, kind, path);
}

static int64_t rescan_period(const discovery *finding)
{
    const watch_tree *tree = finding->tree;
    if (tree->options->rescan)
        return tree->options->rescan;
    bool remote = tree->remote_count && !*tree->remote_folders[0];
    return remote || finding->warned ? RESCAN_WITHOUT : RESCAN_WITH_EVENTS;
}

static void warn_of_unwatched(discovery *finding, int cause)
{
    finding->warned = true;
    finding->next_scan = MIN(finding->next_scan, clock_steady() + rescan_period(finding));
    log_warn("some folders cannot be watched (%s), so their files are found only by a scan, every "
             "%s: raise fs.inotify.max_user_watches or max_user_instances",
             strerror(cause), show_duration(rescan_period(finding)).text);
}

static void start_scans(discovery *finding, int64_t now)
{
    watch_tree *tree = finding->tree;
    if (tree->overlooked && tree->waiting.counts[PENDING_FAULTY] < TREE_FILES_MOST / 2) {
        tree->overlooked = false;
        finding->next_scan = 0;
    }
    if (now >= finding->next_scan && !scan_is_busy(&finding->whole)) {
        finding->whole.routine = finding->next_scan != 0;
        finding->whole.not_before = finding->lost;
        scan_add(&finding->whole, "");
        finding->next_scan = INT64_MAX;
        finding->lost = 0;
    }
    if (scan_is_busy(&finding->remote) || !tree->remote_count) {
        finding->next_remote_scan = now + RESCAN_WITHOUT;
    } else if (now >= finding->next_remote_scan && !tree->options->rescan) {
        for (size_t i = 0; i < tree->remote_count && *tree->remote_folders[0]; i++)
            scan_add(&finding->remote, tree->remote_folders[i]);
    }
}

static void finish_scan(discovery *finding)
{
    finding->tree->waiting.lost_since = finding->lost;
    finding->whole.skip_until = 0;
    ledger_set_when(finding->tree->records, LEDGER_SCANNED, clock_wall());
    tree_inotify_prune(finding->inotify);
    if (finding->next_scan) /* unless another was asked for meanwhile */
        finding->next_scan = clock_steady() + rescan_period(finding);
}

/* Returns whether it could go on at once. It pauses while many of its files wait. */
static bool advance(discovery *finding, scan *walk)
{
    if (!scan_is_busy(walk) || finding->tree->waiting.finished[walk->line] >= TREE_FILES_MOST)
        return false;
    scan_step(walk, finding->inotify);
    if (walk->unwatched && !finding->warned)
        warn_of_unwatched(finding, walk->unwatched);
    if (walk == &finding->whole && !scan_is_busy(walk))
        finish_scan(finding);
    return true;
}

int64_t discover_step(discovery *finding)
{
    int64_t now = clock_steady();
    if (finding->inotify)
        tree_inotify_read(finding->inotify, note_event, finding);
    if (finding->stale || now >= finding->next_look) {
        look_at_top(finding);
        finding->next_look = now + LOOK_EVERY;
    }
    if (!finding->inotify)
        return finding->next_look;
    start_scans(finding, now);
    bool more = advance(finding, &finding->arrivals);
    more |= advance(finding, &finding->remote);
    if (advance(finding, &finding->whole) || more)
        return now;
    return scan_is_busy(&finding->whole) ? finding->next_look
                                         : MIN(finding->next_look, finding->next_scan);
}

void discover_revisit(discovery *finding, const char *path)
{
    struct stat status;
    if (tree_stat(finding->tree, path, &status) && S_ISDIR(status.st_mode))
        scan_add(&finding->arrivals, path);
    else if (!pending_find(&finding->tree->waiting, path))
        pending_add(&finding->tree->waiting, path, PENDING_NEW);
}
