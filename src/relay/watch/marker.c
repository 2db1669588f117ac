#include "relay/watch/marker.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/text.h"
#include "pq/inspect.h"
#include "pq/reserved.h"
#include "relay/common/set_list.h"

#include <errno.h>
#include <stdlib.h>

enum { IDLE_SHARE = 4 };

/* How far a marker has come. It is one block, which its pending_file owns. */
typedef struct marker_progress {
    file_state seen;
    char awaited[PQ_ID_MAX + 2]; /* the newest file that was found unsent */
    int64_t next_walk;
    set_summary set; /* its list is 0 until the members are known */
    uint64_t parts_sent;
    size_t size, sent, part_size;
    uint8_t members[];
} marker_progress;

typedef struct listing {
    watch_tree *tree;
    const char *marker;
    size_t prefix_length;
    marker_progress *progress;
    FILE *members;
    int64_t awaited_ctime;
} listing;

static void add_member(listing *list, const ledger_row *row)
{
    set_member member = {row->path + list->prefix_length, row->version, row->checksum};
    uint8_t bytes[SET_PART_MAX];
    set_member_write(&member, bytes);
    fwrite(bytes, set_member_size(&member), 1, list->members);
    list->progress->set.count++;
    list->progress->set.sum += set_member_hash(&member);
}

static void await_file(listing *list, const char *path, int64_t ctime)
{
    if (*list->progress->awaited && ctime < list->awaited_ctime)
        return;
    text_copy(list->progress->awaited, sizeof list->progress->awaited, path);
    list->awaited_ctime = ctime;
}

/* One that keeps changing needs only to have been sent as it was after the marker was written. */
static void consider(listing *list, const char *path, const struct stat *status)
{
    file_state now = file_state_of(status);
    ledger_row row;
    if (!ledger_get(list->tree->records, path, &row) || row.gone ||
        !(ledger_row_covers(&row, &now) ||
          (ledger_row_was_sent(&row) && row.seen.ctime > list->progress->seen.ctime)))
        await_file(list, path, now.ctime);
    else if (row.version) /* from=now skipped the others */
        add_member(list, &row);
}

static void list_present(listing *list)
{
    const watch_tree *tree = list->tree;
    const char *top = tree->options->directory;
    char *folder = must_format("%s/%.*s", top, (int)list->prefix_length, list->marker);
    size_t id_at = strlen(top) + 1;
    folder[strlen(folder) - 1] = '\0';
    FTS *walk =
        fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    int cut = 0;
    if (!walk)
        await_file(list, list->marker, 0);
    for (FTSENT *entry; walk && (entry = fts_read_checked(walk, &cut));) {
        const char *id = entry->fts_pathlen > id_at ? entry->fts_path + id_at : "";
        int cause = cut ? cut : entry->fts_errno;
        if (cause && cause != ENOENT && !filter_excuses(&tree->paths, id))
            await_file(list, *id ? id : list->marker, 0);
        else if (entry->fts_info == FTS_D && !filter_enters(&tree->paths, id))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F && filter_takes(&tree->paths, id) &&
                 strcmp(id, list->marker) != 0)
            consider(list, id, entry->fts_statp);
    }
    if (walk)
        fts_close(walk);
    free(folder);
}

/* Those that remove= took, but for those of an earlier set whose marker has gone too. */
static void list_removed(listing *list)
{
    watch_tree *tree = list->tree;
    ledger_row row;
    int64_t since = ledger_get(tree->records, list->marker, &row) && row.gone ? row.since : 0;
    snprintf(row.path, sizeof row.path, "%.*s", (int)list->prefix_length, list->marker);
    while (ledger_first_after(tree->records, row.path, &row) &&
           strncmp(row.path, list->marker, list->prefix_length) == 0)
        if (row.state == LEDGER_OUTDATED && row.safe && ledger_row_was_sent(&row) &&
            row.since > since && strcmp(row.path, list->marker) != 0 &&
            !tree_stat(tree, row.path, &(struct stat){0}))
            add_member(list, &row);
}

/* Of the part that starts there: whole members, and at least one. */
static size_t part_length(const marker_progress *progress, size_t start)
{
    size_t length = 0, step;
    set_member member;
    while ((step = set_member_read(progress->members + start + length,
                                   progress->size - start - length, &member)) &&
           (!length || length + step <= progress->part_size))
        length += step;
    return length;
}

static void make_list(watch_tree *tree, pending_file *file)
{
    marker_progress *progress = file->marker;
    int64_t began = clock_steady();
    char *members;
    size_t size;
    listing list = {.tree = tree,
                    .marker = file->path,
                    .prefix_length = set_prefix_length(file->path),
                    .progress = progress,
                    .members = must_open_text(&members, &size)};
    *progress = (marker_progress){.seen = progress->seen};
    list_present(&list);
    if (!*progress->awaited && tree->options->remove_after >= 0)
        list_removed(&list);
    fclose(list.members);
    if (*progress->awaited) {
        progress->next_walk = clock_steady() + IDLE_SHARE * (clock_steady() - began);
    } else {
        file->marker = progress = must_resize(progress, 1, sizeof *progress + size);
        memcpy(progress->members, members, progress->size = size);
        progress->part_size = MIN(SET_PART_MAX, pq_limits_of(tree->self->queue).max_product);
        progress->set.list = tree_new_identity(tree);
        for (size_t at = 0; at < size; at += part_length(progress, at))
            progress->set.parts++;
    }
    free(members);
}

/* Its number is its version, so that no list is a duplicate of an earlier one. */
static pq_status send_list(watch_tree *tree, const pending_file *file, pq_error *error)
{
    marker_progress *progress = file->marker;
    if (progress->set.parts > SET_PARTS_MAX)
        return error_set(error, PQ_TOO_BIG, "its set has too many files; mark smaller folders");
    for (; progress->sent < progress->size; progress->parts_sent++) {
        char line[SET_LINE_MAX];
        size_t length = part_length(progress, progress->sent);
        pq_info info = tree_describe(tree, file->path, length, (int64_t)(progress->set.list >> 16));
        set_part_write(progress->set.list, progress->parts_sent, line);
        info.attributes = line;
        info.signing = PQ_SIGN_DEFAULT;
        pq_status status = pq_insert_reserved(tree->self->queue, &info,
                                              progress->members + progress->sent, NULL, error);
        if (status != PQ_OK && status != PQ_DUPLICATE)
            return status;
        progress->sent += length;
    }
    return PQ_OK;
}

/* A file that no event has told of would otherwise wait for the next scan. */
static bool is_listed(watch_tree *tree, pending_file *file)
{
    const marker_progress *progress = file->marker;
    if (progress->set.list)
        return true;
    const pending_file *awaited = pending_find(&tree->waiting, progress->awaited);
    if (clock_steady() < progress->next_walk ||
        (awaited && awaited != file && awaited->line >= PENDING_WRITING &&
         awaited->line != PENDING_UNFIT && clock_steady() < progress->next_walk + SECOND))
        return false;
    make_list(tree, file);
    progress = file->marker;
    if (*progress->awaited)
        pending_add_found(&tree->waiting, progress->awaited, PENDING_FOUND, clock_wall());
    return progress->set.list != 0;
}

bool marker_may_go(watch_tree *tree, candidate *ready)
{
    pending_file *file = ready->file;
    if (!filter_is_marker(&tree->paths, file->path))
        return true;
    file_state now = file_state_of(&ready->status);
    if (!file->marker || !file_states_equal(&file->marker->seen, &now)) {
        file->marker = must_resize(file->marker, 1, sizeof *file->marker);
        *file->marker = (marker_progress){.seen = now};
    }
    pq_error error;
    pq_status status = is_listed(tree, file) ? send_list(tree, file, &error) : PQ_BUSY;
    if (status == PQ_OK)
        set_summary_write(&file->marker->set, strchr(ready->attributes.text, '\0'));
    else if (status == PQ_BUSY || status == PQ_INTERRUPTED)
        pending_move(&tree->waiting, file, PENDING_MARKER);
    else
        tree_fault(tree, file->path, PENDING_FAULTY, EFBIG, error.message);
    return status == PQ_OK;
}
