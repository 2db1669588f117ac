#include "relay/scour/scour.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/lines.h"
#include "relay/common/log.h"
#include "relay/filing/archive_flag.h"
#include "relay/filing/assembly/run_folder.h"
#include "relay/scour/deletions.h"
#include "relay/scour/entries.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct sweep {
    const scour_job *job;
    scour_counts *counts;
    findings found;
    struct stat *excluded;
    size_t excluded_count;
    int64_t now;
    bool failed;
    deletions *batch;
    char *real;           /* the link-free path of the entry's directory */
    const FTSENT *folder; /* the one that the batch has entered */
    bool in_archive;
} sweep;

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void exclude(sweep *state, char *line, unsigned number)
{
    line += strspn(line, " \t");
    for (char *end = strchr(line, '\0'); end > line && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    if (!*line || *line == '#')
        return;
    char *path = scour_resolve(line, state->job->base);
    state->excluded = must_resize(state->excluded, state->excluded_count + 1, sizeof(struct stat));
    if (path && stat(path, &state->excluded[state->excluded_count]) == 0)
        state->excluded_count++;
    else if (path && errno != ENOENT && errno != ENOTDIR)
        found_error(&state->found, state->job->exclude_file, number,
                    "cannot look at %s, so it could not be protected: %s", line, strerror(errno));
    else
        found_warning(&state->found, state->job->exclude_file, number,
                      "%s is not there, so it excludes nothing", line);
    free(path);
}

static void read_exclusions(sweep *state)
{
    line_reader *lines;
    pq_error error;
    if (lines_open(state->job->exclude_file, &lines, &error) != PQ_OK) {
        found_error(&state->found, NULL, 0, "%s", error.message);
        return;
    }
    for (char *line; (line = lines_next(lines));)
        exclude(state, line, lines_number(lines));
    lines_close(lines);
}

static bool is_excluded(const sweep *state, const struct stat *status)
{
    for (size_t i = 0; i < state->excluded_count; i++)
        if (is_same(status, &state->excluded[i]))
            return true;
    return false;
}

/* What has gone meanwhile is no fault. */
static void fail(sweep *state, const char *verb, const char *path, int cause)
{
    if (cause == ENOENT)
        return;
    log_error("cannot %s %s: %s", verb, path, strerror(cause));
    state->failed = true;
}

/* What NFS keeps of a deleted file that is open. */
static bool is_kept_by_nfs(const char *path, int cause)
{
    return cause == EBUSY && strncmp(basename(path), ".nfs", 4) == 0;
}

static void note_deleted(void *context, const char *path, off_t size, int cause)
{
    sweep *state = context;
    if (cause) {
        if (!is_kept_by_nfs(path, cause))
            fail(state, "delete", path, cause);
        return;
    }
    state->counts->files++;
    state->counts->bytes += (uint64_t)size;
    if (state->job->deleted)
        state->job->deleted(path);
}

static bool delete_file(sweep *state, const FTSENT *file)
{
    if (state->in_archive && !state->job->dry_run) {
        deletions_add(state->batch, file);
        return true;
    }
    int cause = state->job->dry_run || unlink(file->fts_accpath) == 0 ? 0 : errno;
    note_deleted(state, file->fts_path, file->fts_statp->st_size, cause);
    return !cause;
}

/* One that is in use, or a mount point, is rightly kept. */
static bool delete_folder(sweep *state, const FTSENT *folder)
{
    if (!state->job->dry_run && rmdir(folder->fts_accpath) != 0) {
        if (errno != ENOTEMPTY && errno != EEXIST && errno != EBUSY)
            fail(state, "delete", folder->fts_path, errno);
        return false;
    }
    state->counts->folders++;
    if (state->job->deleted)
        state->job->deleted(folder->fts_path);
    return true;
}

static void enter(sweep *state, const FTSENT *folder)
{
    char *below = must_copy("");
    for (const FTSENT *part = folder; part->fts_level > 0; part = part->fts_parent) {
        char *rest = below;
        below = must_format("/%s%s", part->fts_name, rest);
        free(rest);
    }
    char *path = must_format("%s%s", state->real, below);
    state->folder = folder;
    state->in_archive = deletions_enter(state->batch, path);
    free(path);
    free(below);
}

/* A folder's fts_pointer is set if its files may have been filed. */
static void note_mark(FTSENT *folder)
{
    bool above = folder->fts_level ? folder->fts_parent->fts_pointer != NULL
                                   : archive_flag_is_set_above(folder->fts_accpath);
    folder->fts_pointer = above || archive_flag_is_set(folder->fts_accpath) ? folder : NULL;
}

static time_t aged_from(const sweep *state, const FTSENT *file)
{
    const struct stat *status = file->fts_statp;
    return state->in_archive || file->fts_parent->fts_pointer ? status->st_ctime : status->st_mtime;
}

static bool is_due(const sweep *state, const scour_entry *entry, const FTSENT *found)
{
    if (run_folder_is_named(found->fts_name) ||
        (found->fts_level > 0 && run_folder_is_named(found->fts_parent->fts_name)))
        return false;
    if (state->in_archive && deletions_spare(state->batch, found->fts_name))
        return false;
    if (found->fts_info == FTS_DP)
        return state->job->empty_folders && found->fts_level > 0 && !found->fts_number;
    return found->fts_info == FTS_F &&
           aged_from(state, found) <= (state->now - entry->age) / SECOND &&
           fnmatch(entry->glob, found->fts_name, 0) == 0;
}

static bool delete_if_due(sweep *state, const scour_entry *entry, const FTSENT *found)
{
    if (found->fts_level > 0 && found->fts_parent != state->folder)
        enter(state, found->fts_parent);
    return is_due(state, entry, found) &&
           (found->fts_info == FTS_DP ? delete_folder : delete_file)(state, found);
}

/* A folder's fts_number counts what stays in it. fts(3) works from inside each folder, and checks
 * that it entered the one that it saw, so a link swapped in meanwhile is not followed either. */
static void walk(sweep *state, const scour_entry *entry)
{
    FTS *tree = fts_open((char *[]){entry->directory, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW, NULL);
    if (!tree) {
        fail(state, "read", entry->directory, errno);
        return;
    }
    int cut;
    for (FTSENT *found; (found = fts_read_checked(tree, &cut));) {
        if (cut)
            fail(state, "finish listing a folder, at", found->fts_path, cut);
        if (found->fts_info == FTS_D) {
            note_mark(found);
            state->folder = NULL;
        }
        if (found->fts_info == FTS_D && is_excluded(state, found->fts_statp)) {
            found->fts_number = 1;
            fts_set(tree, found, FTS_SKIP);
        }
        if (found->fts_info == FTS_DNR || found->fts_info == FTS_NS || found->fts_info == FTS_ERR)
            fail(state, "read", found->fts_path, found->fts_errno);
        if (found->fts_info != FTS_D && !delete_if_due(state, entry, found))
            found->fts_parent->fts_number++;
    }
    if (errno)
        fail(state, "read all of", entry->directory, errno);
    state->in_archive = deletions_enter(state->batch, NULL);
    fts_close(tree);
}

static bool is_place(const struct stat *status, const char *path)
{
    struct stat other;
    return path && stat(path, &other) == 0 && is_same(status, &other);
}

/* The home that counts is that of the directory's owner. */
static bool is_home(const struct stat *status)
{
    const struct passwd *owner = getpwuid(status->st_uid);
    return is_place(status, "/") || is_place(status, getenv("HOME")) ||
           (owner && is_place(status, owner->pw_dir));
}

static void sweep_entry(sweep *state, const scour_entry *entry)
{
    struct stat status = {0};
    state->real = realpath(entry->directory, NULL);
    int cause = !state->real || stat(state->real, &status) != 0 ? errno
                : S_ISDIR(status.st_mode)                       ? 0
                                                                : ENOTDIR;
    const char *objection = cause                             ? strerror(cause)
                            : entry->home || is_home(&status) ? "a home directory, or /, is refused"
                                                              : NULL;
    state->failed |= objection && cause != ENOENT; /* a missing one has nothing to delete */
    if (objection)
        found_warning(&state->found, state->job->file, entry->line, "%s is skipped: %s",
                      entry->directory, objection);
    else
        walk(state, entry);
    free(state->real);
}

pq_status scour_run(const scour_job *job, scour_counts *counts)
{
    sweep state = {.job = job, .counts = counts, .now = clock_wall()};
    state.batch = deletions_new(note_deleted, &state);
    *counts = (scour_counts){0};
    size_t count;
    scour_entry *entries = scour_entries_read(job->file, job->base, &count, &state.found);
    if (job->exclude_file)
        read_exclusions(&state);
    for (size_t i = 0; i < count && !state.found.errors; i++)
        sweep_entry(&state, &entries[i]);
    state.failed |= !deletions_free(state.batch);
    scour_entries_free(entries, count);
    free(state.excluded);
    return state.found.errors ? PQ_INVALID : state.failed ? PQ_SYSTEM : PQ_OK;
}
