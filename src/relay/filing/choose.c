#include "relay/filing/choose.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "product/description.h"
#include "product/file_state.h"
#include "product/hasher.h"
#include "relay/common/log.h"
#include "relay/common/path_template.h"
#include "relay/common/set_list.h"
#include "relay/config/config.h"
#include "relay/filing/medium/medium.h"
#include "relay/records/owed.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LOOKS_MOST = 8 }; /* at a path that others keep writing to */

/* The version alone misleads: a restored file has an old one. */
static bool is_earlier(const pq_info *a, const pq_info *b)
{
    return a->version <= b->version && a->created < b->created;
}

static bool is_rejected(catalogue_state state)
{
    return state == CATALOGUE_REJECTED || state == CATALOGUE_WAITING;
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

/* Keeps `old`, or else the file itself, under .versions. */
static bool keep(const chooser *with, group_file *file, const occupant *old, catalogue_row row,
                 catalogue_state state)
{
    char *path = with->does->keep_version(with, file, old, &row);
    if (!path)
        return false;
    record(with, row, path, state);
    if (state != CATALOGUE_CONFLICT) {
        free(path);
        return true;
    }
    free(file->conflict);
    file->conflict = path;
    return true;
}

static bool note_in_place(const chooser *with, group_file *file)
{
    file->outcome = FILE_IN_PLACE;
    record(with, row_of(file), file->path, CATALOGUE_OK);
    return true;
}

/* A source that has only touched its file, or changed its mode, changes our copy likewise. */
static bool accept_equal(const chooser *with, group_file *file, occupant *old)
{
    catalogue_row row = row_of(file);
    bool follows = false;
    if (old->row && *old->row->info.origin && hashes_agree(&old->row->info, &file->info)) {
        bool same = catalogue_same_file(&old->row->info, &file->info);
        row.shared = old->row->shared || !same;
        if (same && is_earlier(&file->info, &old->row->info))
            row.info = old->row->info;
        else
            follows = same && old->is_as_filed;
    }
    if (!with->does->restate(with, file, old, &row, follows))
        return false;
    row.mtime = nanoseconds(old->status.st_mtim);
    record(with, row, file->path, CATALOGUE_OK);
    file->outcome = FILE_IN_PLACE;
    file->inode = old->status.st_ino;
    file->ctime = nanoseconds(old->status.st_ctim);
    return true;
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
        hashes_agree(&old->row->info, &file->info))
        return true; /* it mends a damaged file */
    if (!old->row || !old->is_as_filed)
        return time_written(&file->info, file->mtime) > old_time / 1000;
    pq_info by_name = old->row->info; /* `insert` and `send` know a file by its name alone */
    by_name.attributes = "";
    return catalogue_same_file(&old->row->info, &file->info) ||
           (catalogue_same_file(&by_name, &file->info) && !is_earlier(&file->info, &by_name)) ||
           time_written(&file->info, file->mtime) > time_written(&old->row->info, old_time);
}

/* Each upload is a file of its own, so that none is destroyed, but they are no conflict. */
static catalogue_state state_of_loser(const group_file *file, const occupant *old)
{
    bool both_uploads = old->row && product_is_upload(&old->row->info) &&
                        product_is_upload(&file->info) && !strcmp(old->row->info.id, file->info.id);
    return both_uploads ? CATALOGUE_REPLACED : CATALOGUE_CONFLICT;
}

/* The kept copy's row is synced first: after the rename nothing else would lead to it. */
static bool displace(const chooser *with, group_file *file, const occupant *old)
{
    bool mends = old->is_as_filed && hashes_agree(&old->row->info, &file->info);
    bool damaged = old->is_as_filed && old->row->state == CATALOGUE_DAMAGED;
    bool known = old->is_as_filed && !mends && !damaged;
    file->replaces = known && !old->row->shared && !product_is_upload(&old->row->info) &&
                     catalogue_same_file(&old->row->info, &file->info);
    if (file->replaces ? with->options->versions > 0 : !(mends && damaged)) {
        catalogue_row row = known ? *old->row : (catalogue_row){0};
        catalogue_state state = known ? state_of_loser(file, old) : CATALOGUE_CONFLICT;
        if (file->replaces)
            state = CATALOGUE_REPLACED;
        if ((!known && !with->does->describe(with, file, old, &row)) ||
            !keep(with, file, old, row, state))
            return false;
        database_sync(catalogue_database(with->rows), NULL);
    }
    catalogue_lock(with->rows);
    errno = EIO; /* the catalogue has the cause */
    return database_status(catalogue_database(with->rows), NULL) == PQ_OK &&
           with->does->put(with, file, old) && note_in_place(with, file);
}

/* With no catalogue to tell, other bytes of the same size and time are taken for rot. */
static bool seems_rotten(const chooser *with, const group_file *file, const occupant *old)
{
    return !with->options->catalogue && !old->row &&
           (uint64_t)old->status.st_size == file->info.size &&
           nanoseconds(old->status.st_mtim) == file->mtime;
}

/* A later version that is not in this catalogue has been filed by another relay. */
static bool contend(const chooser *with, group_file *file, occupant *old)
{
    bool same = false;
    if ((uint64_t)old->status.st_size == file->info.size &&
        !with->does->compare(with, file, old, &same))
        return false;
    if (same)
        return accept_equal(with, file, old);
    if (old->is_as_filed && catalogue_same_file(&old->row->info, &file->info) &&
        is_earlier(&file->info, &old->row->info) && !hashes_agree(&file->info, &old->row->info)) {
        file->outcome = FILE_STALE;
        return true;
    }
    if (deserves_path(file, old) || seems_rotten(with, file, old))
        return displace(with, file, old);
    file->outcome = FILE_CONFLICT;
    return keep(with, file, NULL, row_of(file), state_of_loser(file, old));
}

static bool look_and_take(const chooser *with, group_file *file)
{
    occupant old = {.path = file->path};
    if (!with->does->look(with, &old, file))
        return errno == ENOENT && with->does->put(with, file, NULL) && note_in_place(with, file);
    old.is_as_filed = old.row && aside_is_as_filed(&old.status, old.row);
    bool done = contend(with, file, &old);
    free(old.row);
    return done;
}

static bool take_path(const chooser *with, group_file *file)
{
    if (with->does->claim(with, file))
        return note_in_place(with, file);
    for (int looks = 0; errno == EEXIST && looks < LOOKS_MOST; looks++)
        if (look_and_take(with, file))
            return true;
    return false;
}

static bool reject(const chooser *with, group_file *file)
{
    char wanted[sizeof REJECTED_FOLDER "/" + 2 * sizeof file->info.signature];
    hex_encode(stpcpy(wanted, REJECTED_FOLDER "/"), file->info.signature, PQ_SIGNATURE_SIZE);
    char *path = with->does->set_aside(with, file, wanted);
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
    if (is_earlier(&file->info, &row->info) && !hashes_agree(&file->info, &row->info))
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
    char wanted[64];
    snprintf(wanted, sizeof wanted, TEMPORARY_PREFIX "marker-%016" PRIx64,
             checksum_seeded(store, strlen(store),
                             checksum_of(file->info.signature, PQ_SIGNATURE_SIZE)));
    char *path = with->does->set_aside(with, file, wanted);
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
                 hashes_agree(&row->info, &file->info) &&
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
        with->does->remove(with, row);
}

/* A rejected version counts as replaced, like any other. */
static void supersede(const chooser *with, group_file *file, catalogue_row *row)
{
    if (with->options->versions && *file->path && !hashes_agree(&row->info, &file->info)) {
        if (row->state == CATALOGUE_CONFLICT) {
            row->state = CATALOGUE_REPLACED;
            catalogue_update(with->rows, row);
            return;
        }
        if (!keep(with, file, &(occupant){.path = row->path}, *row, CATALOGUE_REPLACED))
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

bool choose_discards(const chooser *with, group_file *file)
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
    return true;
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
