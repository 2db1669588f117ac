/* `where` at a file's source. */
#include "relay/status/where/internal.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "relay/common/path.h"
#include "relay/config/filter.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct watched {
    inquiry *asked;
    const config_watch *options;
    feed_name feed;
    filter paths;
    ledger *records; /* NULL if the line has never run */
} watched;

char *where_reason(receipts *store, const config_watch *options, const ledger_row *row)
{
    const config_confirm *rule = &options->confirm;
    receipt_verdict verdict = receipts_reason(store, row->path, row->signature);
    size_t copies = confirmations_copies(&row->receipts);
    const char *lacking = confirmations_lack(&row->receipts, rule);
    if (verdict.reason == REASON_NOT_ARRIVED && ledger_row_is_overdue(row))
        return must_format("at %s: nothing is known of it; use pqrelay resend, or audit --adopt at "
                           "an archive that has it",
                           verdict.relay);
    if (verdict.reason)
        return must_format("at %s: %s", verdict.relay, verdict.text);
    if (row->receipts.count && !copies)
        return must_copy(
            "the only archive that has it is the watched folder itself; store it elsewhere too");
    if (copies && lacking)
        return must_format(
            "%s has not filed it; check confirm=, and that holds lead to a STORE there", lacking);
    if (copies)
        return must_format("only %zu of the %u archives that confirm= asks for filed it; add one, "
                           "or ask for fewer",
                           copies, rule->archives);
    if (row->state == LEDGER_DONE)
        return must_copy("no hold has acknowledged it; send it again with pqrelay resend");
    return must_copy(
        row->hashed
            ? "the next hop has it, but no archive has confirmed it yet"
            : "it was sent before there were receipts; with confirm= or remove= it is asked about");
}

static char *why_not_taken(const watched *line, const char *id, const char *path,
                           const struct stat *file)
{
    const inquiry *asked = line->asked;
    if (!filter_takes(&line->paths, id))
        return must_copy("match= or ignore= leaves it out");
    if (!S_ISREG(file->st_mode))
        return must_copy("it is not a regular file");
    if (access(path, R_OK) != 0)
        return must_format("it cannot be read: %s", strerror(errno));
    for (size_t i = 0; i < asked->cursor_count; i++)
        if (asked->cursors[i].blocking)
            return must_format("the queue is full of what is held for %s", asked->cursors[i].name);
    return must_copy("the watcher has not taken it yet: it is new or still being written, or the "
                     "relay is not running");
}

static char *why_part_taken(const watched *line, const ledger_row *row)
{
    pq_info info = {.id = row->path, .feed = line->feed.name, .feed_mask = line->feed.mask};
    char *held = where_held(line->asked, &info, UINT64_MAX);
    char *reason =
        must_format("%s of its %s have gone into the queue%s%s", show_size(row->run.offset).text,
                    show_size((uint64_t)row->seen.size).text, held ? "; " : "", held ? held : "");
    free(held);
    return reason;
}

static void tell_sent(watched *line, const ledger_row *row)
{
    inquiry *asked = line->asked;
    bool passed = row->state == LEDGER_DELIVERED || (row->state == LEDGER_OUTDATED && row->safe);
    pq_info info = {.id = row->path, .feed = line->feed.name, .feed_mask = line->feed.mask};
    char *held;
    if (confirmations_suffice(&row->receipts, &line->options->confirm, passed))
        where_tell(asked, row->path, "safe", NULL, &row->receipts);
    else if (!row->version)
        where_tell(asked, row->path, "waiting",
                   must_copy("from=now skipped it; send it with pqrelay resend"), NULL);
    else if (row->state == LEDGER_QUEUED && (held = where_held(asked, &info, row->seq)))
        where_tell(asked, row->path, "queued", held, &row->receipts);
    else if (row->state == LEDGER_QUEUED)
        where_tell(asked, row->path, "queued", must_copy("no hold has acknowledged it yet"),
                   &row->receipts);
    else
        where_tell(asked, row->path, "sent", where_reason(asked->store, line->options, row),
                   &row->receipts);
}

/* Receipts say nothing of a file that has changed since it was sent. */
static void tell_file(watched *line, const char *id)
{
    char *path = must_format("%s/%s", line->options->directory, id);
    struct stat file;
    ledger_row row;
    bool exists = lstat(path, &file) == 0,
         known = line->records && ledger_peek(line->records, id, &row);
    file_state now = exists ? file_state_of(&file) : (file_state){0};
    if (known && row.state == LEDGER_INTENDED && row.run.offset &&
        file_states_equal(&row.seen, &now))
        where_tell(line->asked, id, "waiting", why_part_taken(line, &row), NULL);
    else if (exists && !(known && ledger_row_covers(&row, &now)))
        where_tell(line->asked, id, "waiting", why_not_taken(line, id, path, &file), NULL);
    else if (known && (exists || ledger_row_was_sent(&row)))
        tell_sent(line, &row);
    free(path);
}

static void tell_present(watched *line, char *folder, size_t id_at)
{
    FTS *walk =
        fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    int cut = 0;
    for (FTSENT *entry; walk && !line->asked->stopped && (entry = fts_read_checked(walk, &cut));) {
        const char *id = entry->fts_pathlen > id_at ? entry->fts_path + id_at : "";
        int cause = cut ? cut : entry->fts_errno;
        if (cause && cause != ENOENT && !filter_excuses(&line->paths, id))
            where_tell(line->asked, id, "waiting",
                       must_format("it cannot be read: %s", strerror(cause)), NULL);
        else if (entry->fts_info == FTS_D && !filter_enters(&line->paths, id))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F && filter_takes(&line->paths, id))
            tell_file(line, id);
    }
    if (walk)
        fts_close(walk);
}

/* Those that a user deleted before they were safe, such as temporary ones, are of no account. */
static void tell_removed(watched *line, const char *prefix)
{
    ledger_row row;
    text_copy(row.path, sizeof row.path, prefix);
    while (line->records && !line->asked->stopped &&
           ledger_first_after(line->records, row.path, &row) &&
           strncmp(row.path, prefix, strlen(prefix)) == 0) {
        char *path = must_format("%s/%s", line->options->directory, row.path);
        if ((row.safe || row.state == LEDGER_OUTDATED) && ledger_row_was_sent(&row) &&
            lstat(path, &(struct stat){0}) != 0)
            tell_sent(line, &row);
        free(path);
    }
}

static void tell_id(watched *line, const char *id)
{
    char *path = must_format("%s/%s", line->options->directory, id);
    char *prefix = must_format("%s%s", id, *id ? "/" : "");
    struct stat file;
    bool exists = lstat(path, &file) == 0, folder = exists && S_ISDIR(file.st_mode);
    if (folder)
        tell_present(line, path, strlen(line->options->directory) + 1);
    else
        tell_file(line, id);
    if (folder || !exists)
        tell_removed(line, prefix);
    free(prefix);
    free(path);
}

static watched open_line(inquiry *asked, const config_line *line)
{
    watched opened = {.asked = asked, .options = &line->watch};
    char *file = ledger_path(asked->settings, line);
    pq_error error;
    feed_parse(line->feeds, &opened.feed, NULL);
    filter_compile(&line->watch, &opened.paths, NULL);
    if (ledger_open(file, DATABASE_EXISTING, &line->watch.confirm, &opened.records, &error) !=
            PQ_OK &&
        error.status != PQ_NOT_FOUND) {
        asked->failure = error;
        asked->stopped = true;
    }
    free(file);
    return opened;
}

static void close_line(watched *line)
{
    if (line->records)
        ledger_commit(line->records, &line->asked->failure);
    ledger_close(line->records);
    filter_free(&line->paths);
}

/* Where lines share a folder, one that leaves a file out has nothing to add. */
static bool goes_by_another_line(const config *settings, const config_line *line, const char *path)
{
    bool taken = false;
    for (const config_line *other = settings->lines; other < settings->lines + settings->line_count;
         other++) {
        char *id = other->kind == CONFIG_WATCH && other != line
                       ? path_inside(other->watch.directory, path)
                       : NULL;
        filter paths = {0};
        taken |=
            id && filter_compile(&other->watch, &paths, NULL) == PQ_OK && filter_takes(&paths, id);
        filter_free(&paths);
        free(id);
    }
    return taken;
}

void where_watched(inquiry *asked, const config_line *line, const char *given)
{
    const char *top = line->watch.directory;
    char *id = path_inside(top, given);
    if (!id && *given && *given != '/') {
        char *as_id = must_format("%s/%s", top, given);
        id = path_inside(top, as_id);
        free(as_id);
    }
    if (!id)
        return;
    watched opened = open_line(asked, line);
    char *path = must_format("%s/%s", top, id);
    struct stat file;
    if (lstat(path, &file) != 0 || S_ISDIR(file.st_mode) || filter_takes(&opened.paths, id) ||
        !goes_by_another_line(asked->settings, line, path))
        tell_id(&opened, id);
    close_line(&opened);
    free(path);
    free(id);
}

void where_search_watched(inquiry *asked, const config_line *line, const char *text, size_t most)
{
    watched opened = open_line(asked, line);
    size_t length = strlen(text);
    ledger_row row;
    if (opened.records && ledger_peek(opened.records, text, &row))
        tell_file(&opened, text);
    text_copy(row.path, sizeof row.path, text);
    while (opened.records && !asked->stopped &&
           ledger_first_after(opened.records, row.path, &row) &&
           strncmp(row.path, text, length) == 0)
        tell_file(&opened, row.path);
    *row.path = '\0';
    while (opened.records && !asked->stopped && most-- &&
           ledger_first_after(opened.records, row.path, &row))
        if (strncmp(row.path, text, length) != 0 && strcasestr(row.path, text))
            tell_file(&opened, row.path);
    close_line(&opened);
}
