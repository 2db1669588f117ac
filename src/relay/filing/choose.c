#include "relay/filing/choose.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "product/description.h"
#include "product/file_state.h"
#include "relay/common/log.h"
#include "relay/common/set_list.h"
#include "relay/config/config.h"
#include "relay/filing/aside.h"
#include "relay/filing/dot_file.h"
#include "relay/records/owed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* What has the wanted path already. */
typedef struct occupant {
    file_at at;
    struct stat status;
    const catalogue_row *row; /* NULL if there is none */
    bool is_as_filed;         /* the row still describes it, as far as its status shows */
} occupant;

/* The version alone misleads: a restored file has an old one. */
static bool is_earlier(const pq_info *a, const pq_info *b)
{
    return a->version <= b->version && a->created < b->created;
}

static bool same_digest(const pq_info *a, const pq_info *b)
{
    return a->size == b->size && a->checksum == b->checksum &&
           (a->digest_kind != b->digest_kind ||
            memcmp(a->digest, b->digest, sizeof a->digest) == 0);
}

static bool is_rejected(catalogue_state state)
{
    return state == CATALOGUE_REJECTED || state == CATALOGUE_WAITING;
}

static file_at temporary_of(const group_file *file)
{
    return (file_at){file->folder->fd, file->temporary};
}

static catalogue_row row_of(const group_file *file)
{
    return (catalogue_row){.info = file->info, .mtime = file->mtime};
}

static void record(const chooser *with, catalogue_row row, const char *path, catalogue_state state)
{
    row.path = path;
    row.state = state;
    row.filed = row.checked = with->now;
    catalogue_put(with->rows, &row);
}

static bool keep(const chooser *with, group_file *file, file_at kept, catalogue_row row,
                 catalogue_state state)
{
    char *path = aside_keep_version(with->files->directory, kept, &row.info, file);
    if (!path)
        return false;
    record(with, row, path, state);
    if (state == CATALOGUE_CONFLICT)
        file->conflict = path;
    else
        free(path);
    return true;
}

static bool rename_with(const chooser *with, group_file *file, unsigned flags)
{
    int folder = file->folder->fd;
    const char *name = path_name(file->path);
    if ((flags ? renameat2(folder, file->temporary, folder, name, flags)
               : renameat(folder, file->temporary, folder, name)) != 0)
        return false;
    file->folder = NULL;
    file->outcome = FILE_IN_PLACE;
    record(with, row_of(file), file->path, CATALOGUE_OK);
    return true;
}

/* A source that has only touched its file, or changed its mode, changes our copy likewise. */
static void follow_attributes(const group_file *file, occupant *old)
{
    int64_t mode = 0, old_mode = 0, mtime;
    struct stat fresh;
    if (fstatat(file->folder->fd, file->temporary, &fresh, 0) != 0)
        return;
    attribute_number(&old->row->info, "mode", &old_mode);
    if (attribute_number(&file->info, "mode", &mode) && mode != old_mode)
        fchmodat(old->at.folder, old->at.name, fresh.st_mode & 0777, 0);
    if (attribute_number(&file->info, "mtime", &mtime) && file->mtime != old->row->mtime &&
        utimensat(old->at.folder, old->at.name,
                  (struct timespec[]){{.tv_nsec = UTIME_OMIT}, fresh.st_mtim}, 0) == 0)
        old->status.st_mtim = fresh.st_mtim;
}

static void accept_equal(const chooser *with, group_file *file, occupant *old)
{
    catalogue_row row = row_of(file);
    if (old->row && *old->row->info.origin && same_digest(&old->row->info, &file->info)) {
        bool same = catalogue_same_file(&old->row->info, &file->info);
        row.shared = old->row->shared || !same;
        if (same && is_earlier(&file->info, &old->row->info))
            row.info = old->row->info;
        else if (same && old->is_as_filed)
            follow_attributes(file, old);
    }
    row.mtime = nanoseconds(old->status.st_mtim);
    record(with, row, file->path, CATALOGUE_OK);
    file->outcome = FILE_IN_PLACE;
    file->inode = old->status.st_ino;
    file->ctime = nanoseconds(old->status.st_ctim);
}

/* A product that came from no file is as old as its version, whenever it was filed. */
static int64_t time_written(const pq_info *info, int64_t mtime)
{
    return attribute_number(info, "mtime", &(int64_t){0}) ? mtime / 1000 : info->version;
}

/* For other bytes than the file's own earlier version. */
static bool deserves_path(const group_file *file, const occupant *old)
{
    int64_t old_time = nanoseconds(old->status.st_mtim);
    if (old->row && (old->is_as_filed || old->row->state == CATALOGUE_DAMAGED) &&
        same_digest(&old->row->info, &file->info))
        return true; /* it mends a damaged file */
    if (!old->is_as_filed)
        return time_written(&file->info, file->mtime) > old_time / 1000;
    pq_info by_name = old->row->info; /* `insert` and `send` know a file by its name alone */
    by_name.attributes = "";
    return catalogue_same_file(&old->row->info, &file->info) ||
           (catalogue_same_file(&by_name, &file->info) && !is_earlier(&file->info, &by_name)) ||
           time_written(&file->info, file->mtime) > time_written(&old->row->info, old_time);
}

/* The kept copy's row is committed first: after the rename nothing else would lead to it. */
static bool displace(const chooser *with, group_file *file, const occupant *old)
{
    bool mends = old->is_as_filed && same_digest(&old->row->info, &file->info);
    bool damaged = old->is_as_filed && old->row->state == CATALOGUE_DAMAGED;
    bool known = old->is_as_filed && !mends && !damaged;
    file->replaces =
        known && !old->row->shared && catalogue_same_file(&old->row->info, &file->info);
    if (file->replaces ? with->options->versions > 0 : !(mends && damaged)) {
        catalogue_row row = known ? *old->row : aside_describe(old->at, file->path, &old->status);
        if (!keep(with, file, old->at, row,
                  file->replaces ? CATALOGUE_REPLACED : CATALOGUE_CONFLICT))
            return false;
        catalogue_commit(with->rows, NULL);
    }
    catalogue_lock(with->rows);
    errno = EIO; /* the catalogue has the cause */
    return database_status(catalogue_database(with->rows), NULL) == PQ_OK &&
           rename_with(with, file, 0);
}

static bool contend(const chooser *with, group_file *file, occupant *old)
{
    if ((uint64_t)old->status.st_size == file->info.size &&
        aside_same_bytes(old->at, temporary_of(file))) {
        accept_equal(with, file, old);
        return true;
    }
    if (deserves_path(file, old))
        return displace(with, file, old);
    file->outcome = FILE_CONFLICT;
    return keep(with, file, temporary_of(file), row_of(file), CATALOGUE_CONFLICT);
}

/* Others who file here must not come between the look at a file and the rename over it. Like scour,
 * this locks the dot file before the catalogue. */
static void take_turn(const chooser *with)
{
    if (*with->turn >= 0)
        return;
    catalogue_commit(with->rows, NULL);
    *with->turn = dot_file_lock(with->files->directory, false);
    catalogue_lock(with->rows);
}

/* The first try fails, too, on a file system that lacks RENAME_NOREPLACE. */
static bool take_path(const chooser *with, group_file *file)
{
    if (rename_with(with, file, RENAME_NOREPLACE))
        return true;
    take_turn(with);
    occupant old = {.at = {file->folder->fd, path_name(file->path)}};
    if (fstatat(old.at.folder, old.at.name, &old.status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT && rename_with(with, file, 0);
    errno = S_ISDIR(old.status.st_mode) ? EISDIR : ENOTDIR;
    if (!S_ISREG(old.status.st_mode))
        return false;
    catalogue_row *row = catalogue_at(with->rows, file->path);
    old.row = row;
    old.is_as_filed = row && aside_is_as_filed(&old.status, row);
    bool done = contend(with, file, &old);
    free(row);
    return done;
}

static bool reject(const chooser *with, group_file *file)
{
    char *path = aside_reject(with->files, file);
    if (!path)
        return false;
    file->outcome = FILE_REJECTED;
    record(with, row_of(file), path, file->waits ? CATALOGUE_WAITING : CATALOGUE_REJECTED);
    log_warn("filing as %s an id that cannot be a path in %s%s (%s): %s", path,
             with->files->directory, file->waits ? " for now" : "", file->fault, file->info.id);
    free(path);
    return true;
}

static bool compare_version(void *context, const catalogue_row *row)
{
    group_file *file = context;
    if (is_earlier(&file->info, &row->info) && !same_digest(&file->info, &row->info))
        file->outcome = FILE_STALE;
    file->was_filed |= row->state == CATALOGUE_OK &&
                       (is_earlier(&file->info, &row->info) ||
                        !memcmp(file->info.signature, row->info.signature, PQ_SIGNATURE_SIZE));
    if (row->state == CATALOGUE_CONFLICT || is_rejected(row->state))
        file->last_kept = MAX(file->last_kept, row->key);
    return true;
}

static bool is_marker(const group_file *file)
{
    return set_summary_of(&file->info, &(set_summary){0});
}

static bool must_hold(const filer_options *options, const group_file *file)
{
    return options->line && !options->sets_are_whole && !options->in_place_only &&
           !file->was_filed && is_marker(file);
}

static bool hold(const chooser *with, group_file *file)
{
    const char *store = with->options->line->cursor;
    char *path = aside_hold_marker(with->files, file, store);
    if (!path)
        return false;
    file->outcome = FILE_HELD;
    owed_add(with->rows, store, with->options->mirrored ? OWED_MIRRORED_MARKER : OWED_MARKER, path,
             &file->info);
    free(path);
    return true;
}

/* Whether it only makes good what an audit has found, whose commands ran when it first came. */
static bool is_mending(const chooser *with, const group_file *file)
{
    const config_line *line = with->options->line;
    if (!line || !(line->store.on_file.words || line->store.on_set.words))
        return false;
    catalogue_row *row = catalogue_at(with->rows, file->path);
    bool mends = row && (row->state == CATALOGUE_MISSING || row->state == CATALOGUE_DAMAGED) &&
                 same_digest(&row->info, &file->info) &&
                 (!*row->info.origin || row->info.version == file->info.version);
    free(row);
    return mends;
}

/* In the transaction that has the file's row, so that a crash neither skips nor doubles one. */
static void owe_commands(const chooser *with, const group_file *file)
{
    const config_line *line = with->options->line;
    if (!line || file->outcome != FILE_IN_PLACE || (file->was_filed && file->inode))
        return;
    if (line->store.on_file.words)
        owed_add(with->rows, line->cursor, OWED_ON_FILE, file->path, &file->info);
    if (line->store.on_set.words && is_marker(file))
        owed_add(with->rows, line->cursor, OWED_ON_SET, file->path, &file->info);
}

bool choose_place(const chooser *with, group_file *file)
{
    catalogue_versions(with->rows, &file->info, false, compare_version, file);
    if (file->outcome != FILE_STALE && must_hold(with->options, file)) {
        if (!hold(with, file))
            return false;
    } else if (file->outcome != FILE_STALE) {
        bool mends = is_mending(with, file);
        if (!file->fault && !take_path(with, file) && !group_note_fault(file, errno))
            return false;
        if (file->fault && !reject(with, file))
            return false;
        if (!mends)
            owe_commands(with, file);
    }
    group_drop_temporary(file);
    return true;
}

static void discard(const chooser *with, const catalogue_row *row)
{
    if (catalogue_remove(with->rows, row))
        aside_remove(with->files->directory, row);
}

/* A rejected version counts as replaced, like any other. */
static void supersede(const chooser *with, group_file *file, catalogue_row *row)
{
    const char *directory = with->files->directory;
    if (with->options->versions && *file->path && !same_digest(&row->info, &file->info)) {
        if (row->state == CATALOGUE_CONFLICT) {
            row->state = CATALOGUE_REPLACED;
            catalogue_update(with->rows, row);
            return;
        }
        char *path = must_format("%s/%s", directory, row->path);
        bool kept = keep(with, file, (file_at){AT_FDCWD, path}, *row, CATALOGUE_REPLACED);
        free(path);
        if (!kept)
            return;
    }
    discard(with, row);
}

static bool is_superseded(const group_file *file, const catalogue_row *row)
{
    return row->key <= file->last_kept && !row->shared && !is_earlier(&file->info, &row->info) &&
           (is_rejected(row->state) ||
            (row->state == CATALOGUE_CONFLICT && file->outcome != FILE_REJECTED));
}

void choose_discards(const chooser *with, group_file *file)
{
    catalogue_list kept = {0};
    if (file->last_kept && file->outcome != FILE_STALE && file->outcome != FILE_HELD)
        catalogue_versions(with->rows, &file->info, false, catalogue_list_add, &kept);
    for (size_t i = 0; i < kept.count; i++)
        if (is_superseded(file, kept.rows[i]))
            supersede(with, file, kept.rows[i]);
    catalogue_list_clear(&kept);

    if ((file->replaces || file->last_kept) && with->options->versions &&
        with->options->versions != UINT64_MAX)
        catalogue_versions(with->rows, &file->info, true, catalogue_list_add, &kept);
    for (size_t i = 0; kept.count - i > with->options->versions; i++)
        discard(with, kept.rows[i]);
    catalogue_list_clear(&kept);
}

void choose_report(const chooser *with, const group_file *file)
{
    catalogue_row *row = file->conflict ? catalogue_at(with->rows, file->conflict) : NULL;
    if (row && row->state == CATALOGUE_CONFLICT) {
        with->files->conflicts++;
        log_warn("two different files are called %s in %s: one is kept as %s", file->path,
                 with->files->directory, row->path);
    }
    free(row);
}
