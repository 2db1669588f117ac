#include "relay/watch/discover/scan.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEP = 512, FOLDER_COST = 8 };

/* A folder to enter, or a file to send. No others are kept, so a folder that has been sent costs no
 * memory, however large it is. */
typedef struct entry {
    char *name;
    bool is_folder;
    file_age age;
} entry;

struct scan_folder {
    scan_folder *under;  /* in the stack */
    char *path, *prefix; /* the second ends in a slash, but for the top's */
    age_node mark;       /* in the pending's `unread`, unless it has no path */
    bool entered;
    entry *entries;
    size_t count, capacity, next;
};

static void push(scan *walk, const char *path, const scan_folder *parent)
{
    pending *waiting = &walk->tree->waiting;
    scan_folder *folder = must_alloc(1, sizeof *folder);
    folder->under = walk->stack;
    folder->path = must_copy(path);
    folder->prefix = must_format("%s%s", path, *path ? "/" : "");
    walk->stack = folder;
    if (walk->routine)
        return;
    folder->mark = pending_now(waiting, folder->prefix);
    if (parent)
        folder->mark.time = parent->mark.time;
    age_index_add(&waiting->unread, &folder->mark);
}

static void pop(scan *walk)
{
    scan_folder *folder = walk->stack;
    walk->stack = folder->under;
    if (folder->mark.path)
        age_index_remove(&walk->tree->waiting.unread, &folder->mark);
    for (size_t i = folder->next; i < folder->count; i++)
        free(folder->entries[i].name);
    free(folder->entries);
    free(folder->prefix);
    free(folder->path);
    free(folder);
}

void scan_add(scan *walk, const char *folder)
{
    push(walk, folder, NULL);
}

bool scan_is_busy(const scan *walk)
{
    return walk->stack != NULL;
}

static void fail(scan *walk, const char *path, int cause)
{
    if (!tree_is_missing(cause) && !filter_excuses(&walk->tree->paths, path))
        tree_fault(walk->tree, path, PENDING_FAULTY, cause, strerror(cause));
}

static void enter(scan *walk, scan_folder *folder, tree_inotify *inotify)
{
    folder->entered = true;
    int fd = tree_folder(walk->tree, folder->prefix);
    if (fd >= 0 && !tree_inotify_watch(inotify, fd, folder->path))
        walk->unwatched = errno;
    if (fd >= 0 && (fd = openat(fd, ".", O_RDONLY | O_CLOEXEC)) >= 0 &&
        (walk->listing = fdopendir(fd))) {
        walk->listed = folder;
        tree_note_folder(walk->tree, fd, folder->path);
        return;
    }
    fail(walk, folder->path, errno);
    close_quietly(fd);
}

static void skip(scan *walk, const char *path, const file_state *now)
{
    /* Once the relay has said that it is ready, any change must show in the state. */
    int64_t early = walk->skip_until + file_state_grain(now) - clock_wall();
    if (early > 0)
        usleep((useconds_t)MIN(early, file_state_grain(now)));
    ledger_row row = {.seen = *now, .state = LEDGER_DONE};
    text_copy(row.path, sizeof row.path, path);
    ledger_put(walk->tree->records, &row);
}

static bool is_wanted(scan *walk, const char *path, const struct stat *status)
{
    watch_tree *tree = walk->tree;
    if (S_ISDIR(status->st_mode))
        return filter_enters(&tree->paths, path);
    if (!filter_takes(&tree->paths, path))
        return false;
    if (!S_ISREG(status->st_mode) || strlen(path) > PQ_ID_MAX)
        return true; /* to be reported */
    file_state now = file_state_of(status);
    ledger_row row;
    if (ledger_get(tree->records, path, &row))
        return !ledger_row_covers(&row, &now) || row.gone;
    if (!walk->skip_until || now.ctime / 1000 > walk->skip_until ||
        pending_find(&tree->waiting, path))
        return true;
    skip(walk, path, &now);
    return false;
}

static void consider(scan *walk, const char *name)
{
    scan_folder *folder = walk->listed;
    char *path = must_format("%s%s", folder->prefix, name);
    struct stat status;
    if (fstatat(dirfd(walk->listing), name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        fail(walk, path, errno);
    } else if (is_wanted(walk, path, &status)) {
        if (folder->count == folder->capacity) {
            folder->capacity = 2 * folder->capacity + 4;
            folder->entries = must_resize(folder->entries, folder->capacity, sizeof(entry));
        }
        folder->entries[folder->count++] = (entry){
            must_copy(name), S_ISDIR(status.st_mode) && strlen(path) < PQ_ID_MAX, age_of(&status)};
    }
    free(path);
}

static int in_order(const void *first, const void *second)
{
    const entry *a = first, *b = second;
    if (a->is_folder != b->is_folder)
        return a->is_folder ? -1 : 1;
    return a->is_folder ? strcmp(a->name, b->name) : ages_compare(a->age, b->age);
}

static void end_listing(scan *walk)
{
    if (walk->listing)
        closedir(walk->listing);
    walk->listing = NULL;
}

/* d_type is not used: many file systems leave it unknown. */
static void list_one(scan *walk)
{
    scan_folder *folder = walk->listed;
    errno = 0;
    const struct dirent *found = readdir(walk->listing);
    if (found) {
        if (strcmp(found->d_name, ".") != 0 && strcmp(found->d_name, "..") != 0)
            consider(walk, found->d_name);
        return;
    }
    if (errno)
        fail(walk, folder->path, errno);
    end_listing(walk);
    if (folder->count)
        qsort(folder->entries, folder->count, sizeof(entry), in_order);
}

static void pass_on(scan *walk, scan_folder *folder)
{
    entry *next = &folder->entries[folder->next++];
    char *path = must_format("%s%s", folder->prefix, next->name);
    if (next->is_folder)
        push(walk, path, folder);
    else
        pending_add_found(&walk->tree->waiting, path, walk->line,
                          MAX(next->age.written / 1000, walk->not_before));
    free(path);
    free(next->name);
}

void scan_step(scan *walk, tree_inotify *inotify)
{
    for (int work = 0; work < STEP && scan_is_busy(walk); work++) {
        scan_folder *folder = walk->stack;
        if (walk->listing) {
            list_one(walk);
        } else if (!folder->entered) {
            enter(walk, folder, inotify);
            work += FOLDER_COST;
        } else if (folder->next < folder->count) {
            pass_on(walk, folder);
        } else {
            pop(walk);
        }
    }
}

void scan_clear(scan *walk)
{
    end_listing(walk);
    while (walk->stack)
        pop(walk);
}
