#include "relay/mirror/offer.h"

#include "base/alloc.h"
#include "product/pattern.h"
#include "relay/common/set_list.h"
#include "relay/config/filter.h"
#include "relay/link/access.h"
#include "relay/mirror/scope.h"
#include "relay/records/ledger.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct place {
    char *top, *records_path;
    bool is_watched;
    mirror_scope scope;
    catalogue *rows;
    bucket *remote;
    /* Of a watched folder. */
    ledger *sent;
    feed_name feed;
    uint8_t digest_kind;
    char *marker;
    filter paths;
} place;

struct offer {
    char *relay;
    int64_t since, until;
    place *places;
    size_t count;
};

const config_line *offer_line(const config *settings, const peer_identity *who,
                              const feed_set *feeds, const config_line *after)
{
    do
        after = access_find(settings, CONFIG_ALLOW, who, feeds, after);
    while (after && !after->access.archive);
    return after;
}

static bool has_files(const config_line *line)
{
    return line->kind == CONFIG_STORE || line->kind == CONFIG_WATCH;
}

char *offer_terms(const config *settings, const peer_identity *who, const feed_set *feeds)
{
    if (!offer_line(settings, who, feeds, NULL))
        return NULL;
    char *terms;
    FILE *text = must_open_text(&terms, &(size_t){0});
    for (const config_line *line = NULL; (line = offer_line(settings, who, NULL, line));)
        fprintf(text, "%s\n", line->text);
    for (size_t i = 0; i < settings->line_count; i++)
        if (has_files(&settings->lines[i]))
            fprintf(text, "%s\n", settings->lines[i].text);
    fclose(text);
    return terms;
}

/* Whether a STORE files any of these feeds in this line's directory. */
static bool files_any(const config *settings, const config_line *own, const feed_set *feeds)
{
    for (size_t i = 0; own->kind == CONFIG_STORE && i < settings->line_count; i++) {
        const config_line *other = &settings->lines[i];
        if (other->kind == CONFIG_STORE && !strcmp(other->store.directory, own->store.directory) &&
            feed_sets_overlap(feeds, &other->feed_set))
            return true;
    }
    return false;
}

static pq_status grant(const config *settings, const peer_identity *who, const config_line *own,
                       mirror_scope *scope, pq_error *error)
{
    pq_status status = PQ_OK;
    scope->no_adopted = true;
    for (const config_line *line = NULL;
         status == PQ_OK && (line = offer_line(settings, who, NULL, line));) {
        const char *unwanted = line->access.not_pattern;
        status = selector_widen(&scope->described, line->feeds, line->pattern, unwanted, error);
        if (status != PQ_OK || own->kind != CONFIG_STORE ||
            !config_allows_adopted(settings, line, own))
            continue;
        status = selector_widen(&scope->adopted, "ANY", line->pattern, unwanted, error);
        scope->no_adopted = false;
    }
    return status;
}

static pq_status narrow(const config *settings, const config_line *own, const char *feeds,
                        const char *wanted, mirror_scope *scope, pq_error *error)
{
    feed_set asked;
    pq_status status = feed_set_parse(feeds && *feeds ? feeds : "ANY", &asked, error);
    if (status != PQ_OK)
        return status;
    scope->no_adopted = scope->no_adopted || !files_any(settings, own, &asked);
    return mirror_scope_add(scope, feeds && *feeds ? feeds : NULL, wanted, PATTERN_UNTRUSTED,
                            error);
}

/* A HELLO has two clauses: its feeds and pattern, and a line with each in `grant`. */
static pq_status select_files(const config *settings, const peer_identity *who,
                              const usw_message *hello, const config_line *own, mirror_scope *scope,
                              pq_error *error)
{
    char *clause = must_copy(hello->grant ? hello->grant : ""), *wanted = clause;
    const char *feeds = strsep(&wanted, "\n");
    pq_status status = grant(settings, who, own, scope, error);
    if (status == PQ_OK)
        status = narrow(settings, own, hello->feeds, hello->pattern, scope, error);
    if (status == PQ_OK)
        status = narrow(settings, own, feeds, wanted, scope, error);
    free(clause);
    return status;
}

/* NULL if an earlier line has the same. */
static place *add_place(offer *files, const config *settings, const config_line *line)
{
    bool is_watched = line->kind == CONFIG_WATCH;
    const char *top = is_watched ? line->watch.directory : line->store.directory;
    char *path = is_watched ? ledger_path(settings, line) : catalogue_path(settings->queue, top);
    for (size_t i = 0; i < files->count; i++) {
        if (!strcmp(files->places[i].records_path, path)) {
            free(path);
            return NULL;
        }
    }
    place *added = &files->places[files->count++];
    *added = (place){.top = must_copy(top), .records_path = path, .is_watched = is_watched};
    added->remote = is_watched ? NULL : bucket_open(&line->store);
    if (is_watched) {
        feed_parse(line->feeds, &added->feed, NULL);
        added->marker = line->watch.marker ? must_copy(line->watch.marker) : NULL;
        filter_compile(&line->watch, &added->paths, NULL);
        added->paths.marker = added->marker;
        added->digest_kind = line->watch.digest_kind;
    }
    return added;
}

pq_status offer_open(const config *settings, const peer_identity *who, const usw_message *hello,
                     offer **made, pq_error *error)
{
    offer *files = *made = must_alloc(1, sizeof *files);
    *files = (offer){.relay = must_copy(settings->name),
                     .since = hello->since,
                     .until = hello->until ? hello->until : INT64_MAX,
                     .places = must_alloc(settings->line_count, sizeof(place))};
    pq_status status = PQ_OK;
    for (size_t i = 0; i < settings->line_count && status == PQ_OK; i++) {
        const config_line *line = &settings->lines[i];
        place *added = has_files(line) ? add_place(files, settings, line) : NULL;
        if (added)
            status = select_files(settings, who, hello, line, &added->scope, error);
    }
    if (status == PQ_OK && !files->count)
        return error_set(error, PQ_INVALID, "this relay has no STORE or WATCH line, so no files");
    return status;
}

void offer_close(offer *files)
{
    for (place *one = files->places; one < files->places + files->count; one++) {
        catalogue_close(one->rows);
        bucket_close(one->remote);
        if (one->sent)
            ledger_close(one->sent);
        mirror_scope_close(&one->scope);
        free(one->records_path);
        filter_free(&one->paths);
        free(one->marker);
        free(one->top);
    }
    free(files->places);
    free(files->relay);
    free(files);
}

size_t offer_places(const offer *files)
{
    return files->count;
}

shelf offer_shelf(const offer *files, size_t index)
{
    return (shelf){files->places[index].top, files->places[index].remote};
}

bool offer_is_watched(const offer *files, size_t index)
{
    return files->places[index].is_watched;
}

typedef struct walk {
    const offer *files;
    place *in;
    const char *through;
    catalogue_visitor *visit;
    void *context;
} walk;

static bool is_past(const walk *run, const char *id)
{
    return *run->through && strcmp(id, run->through) > 0;
}

/* One that is lost here is listed too, so that a mirror which lacks it can say so. */
static bool visit_if_offered(void *context, const catalogue_row *row)
{
    const walk *run = context;
    if (is_past(run, row->info.id))
        return false;
    return !(mirror_row_counts(row) || mirror_row_is_lost(row)) || row->filed < run->files->since ||
           row->filed > run->files->until || !mirror_scope_has(&run->in->scope, &row->info) ||
           run->visit(run->context, row);
}

/* A ledger keeps no list, but it can tell how many files went before a marker. */
static void describe_set(ledger *records, const ledger_row *marker, char line[SET_LINE_MAX])
{
    size_t length = set_prefix_length(marker->path);
    set_summary set = {0};
    ledger_row row;
    snprintf(row.path, sizeof row.path, "%.*s", (int)length, marker->path);
    while (ledger_first_after(records, row.path, &row) && !strncmp(row.path, marker->path, length))
        set.count += ledger_row_was_sent(&row) && row.since < marker->since &&
                     (!row.gone || row.state == LEDGER_OUTDATED);
    set_summary_write(&set, line);
}

static bool visit_watched(walk *run, const ledger_row *sent)
{
    if (!ledger_row_was_sent(sent) || sent->gone || !sent->hashed ||
        !filter_takes(&run->in->paths, sent->path))
        return !is_past(run, sent->path);
    char identity[32 + SET_LINE_MAX] = "";
    if (sent->identity)
        snprintf(identity, sizeof identity, "file=%016" PRIx64 "\n", sent->identity);
    if (filter_is_marker(&run->in->paths, sent->path))
        describe_set(run->in->sent, sent, strchr(identity, '\0'));
    catalogue_row row = {.path = sent->path, .mtime = sent->seen.mtime, .filed = sent->since};
    row.info = (pq_info){.id = sent->path,
                         .feed = run->in->feed.name,
                         .feed_mask = run->in->feed.mask,
                         .origin = run->files->relay,
                         .attributes = identity,
                         .size = (uint64_t)sent->seen.size,
                         .created = sent->since,
                         .version = sent->version,
                         .checksum = sent->checksum,
                         .digest_kind = run->in->digest_kind};
    memcpy(row.info.signature, sent->signature, sizeof sent->signature);
    memcpy(row.info.digest, sent->digest, sizeof sent->digest);
    return visit_if_offered(run, &row);
}

static pq_status walk_ledger(walk *run, const char *from, pq_error *error)
{
    static const config_confirm any;
    place *in = run->in;
    pq_status status =
        in->sent ? PQ_OK : ledger_open(in->records_path, DATABASE_EXISTING, &any, &in->sent, error);
    if (status != PQ_OK)
        return status;
    ledger_row sent;
    bool found = ledger_peek(in->sent, from, &sent) || ledger_first_after(in->sent, from, &sent);
    while (found && visit_watched(run, &sent))
        found = ledger_first_after(in->sent, sent.path, &sent);
    return ledger_commit(in->sent, error);
}

static pq_status walk_catalogue(walk *run, const char *from, pq_error *error)
{
    place *in = run->in;
    pq_status status =
        in->rows ? PQ_OK : catalogue_open(in->records_path, DATABASE_EXISTING, &in->rows, error);
    if (status != PQ_OK)
        return status;
    catalogue_from_id(in->rows, from, visit_if_offered, run);
    return catalogue_commit(in->rows, error);
}

pq_status offer_visit(offer *files, size_t index, const char *from, const char *through,
                      catalogue_visitor *visit, void *context, pq_error *error)
{
    walk run = {files, &files->places[index], through, visit, context};
    pq_status status = (run.in->is_watched ? walk_ledger : walk_catalogue)(&run, from, error);
    return status == PQ_NOT_FOUND ? PQ_OK : status; /* nothing has been filed or sent yet */
}
