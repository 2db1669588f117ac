#include "relay/watch/scan.h"

#include "base/alloc.h"
#include "base/text.h"
#include "relay/beneath.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEP = 512, LISTING_STEP = 8 * STEP, FOLDER_COST = 8 };

static void push(scan_names *list, char *name)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 64;
        list->names = (char **)must_resize((void *)list->names, list->capacity, sizeof name);
    }
    list->names[list->count++] = name;
}

static void clear(scan_names *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free((void *)list->names);
    *list = (scan_names){0};
}

void scan_add(scan *walk, const char *folder)
{
    push(&walk->folders, must_copy(folder));
}

bool scan_is_busy(const scan *walk)
{
    return walk->folder || walk->folders.count;
}

static void fail(scan *walk, const char *path, int cause)
{
    if (!source_is_missing(cause))
        source_fault(walk->from, path, PENDING_FAULTY, cause, strerror(cause));
}

static void leave_folder(scan *walk)
{
    if (walk->listing)
        closedir(walk->listing);
    clear(&walk->entries);
    free(walk->folder);
    walk->listing = NULL;
    walk->folder = NULL;
    walk->next = 0;
}

static void enter_folder(scan *walk, events *tree)
{
    char *folder = walk->folder = walk->folders.names[--walk->folders.count];
    int fd = beneath_open(walk->from->options->directory, folder, strlen(folder), NULL, NULL);
    if (fd >= 0 && !events_watch(tree, fd, folder))
        walk->unwatched = errno;
    if (fd >= 0 && (walk->listing = fdopendir(fd)))
        return;
    fail(walk, folder, errno);
    if (fd >= 0)
        close(fd);
    leave_folder(walk);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void list_some(scan *walk)
{
    for (int i = 0; i < LISTING_STEP; i++) {
        errno = 0;
        const struct dirent *entry = readdir(walk->listing);
        if (entry && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            push(&walk->entries, must_copy(entry->d_name));
        if (entry)
            continue;
        if (errno)
            fail(walk, walk->folder, errno);
        closedir(walk->listing);
        walk->listing = NULL;
        if (walk->entries.count)
            qsort((void *)walk->entries.names, walk->entries.count, sizeof(char *), by_name);
        return;
    }
}

static void consider_file(scan *walk, const char *path, const struct stat *status)
{
    source *from = walk->from;
    if (!filter_takes(&from->paths, path) || pending_find(&from->waiting, path))
        return;
    stamp now = stamp_of(status);
    ledger_row row;
    bool regular = S_ISREG(status->st_mode), known = regular && ledger_get(from->book, path, &row);
    if (known && ledger_row_covers(&row, &now))
        return;
    if (regular && !known && walk->skip_until && now.ctime / 1000 <= walk->skip_until) {
        row = (ledger_row){.seen = now, .state = LEDGER_DONE};
        text_copy(row.path, sizeof row.path, path);
        ledger_put(from->book, &row);
    } else {
        pending_add(&from->waiting, path, walk->line);
    }
}

static void consider(scan *walk, const char *name)
{
    char *path = must_format("%s%s%s", walk->folder, *walk->folder ? "/" : "", name);
    struct stat status;
    if (!source_stat(walk->from, path, &status))
        fail(walk, path, errno);
    else if (strlen(path) > PQ_ID_MAX)
        pending_add(&walk->from->waiting, path, walk->line); /* to be reported */
    else if (!S_ISDIR(status.st_mode))
        consider_file(walk, path, &status);
    else if (filter_enters(&walk->from->paths, path))
        push(&walk->below, must_copy(path));
    free(path);
}

void scan_step(scan *walk, events *tree)
{
    for (int work = 0; work < STEP && scan_is_busy(walk); work++) {
        if (!walk->folder) {
            enter_folder(walk, tree);
            work += FOLDER_COST;
        } else if (walk->listing) {
            list_some(walk);
            if (walk->listing)
                return;
        } else if (walk->next < walk->entries.count) {
            consider(walk, walk->entries.names[walk->next++]);
        } else {
            while (walk->below.count)
                push(&walk->folders, walk->below.names[--walk->below.count]);
            leave_folder(walk);
        }
    }
}

void scan_clear(scan *walk)
{
    leave_folder(walk);
    clear(&walk->folders);
    clear(&walk->below);
}
