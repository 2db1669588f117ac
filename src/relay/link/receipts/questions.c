#include "relay/link/receipts/questions.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"
#include "pq/arrival.h"
#include "pq/gap_log.h"
#include "product/file_state.h"
#include "product/gap.h"
#include "relay/filing/medium/shelf.h"
#include "relay/link/cut/cut_files.h"
#include "relay/records/catalogue.h"
#include "relay/worker/counters.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

/* How a route stands now. */
typedef struct route_state {
    const route *way;
    uint64_t passed;     /* its cursor's sequence number */
    selector *requested; /* what its reader last selected */
    bool away, too_old;
    catalogue *files; /* NULL if it has none that can be read */
    uint8_t archive[RECEIPT_ARCHIVE_SIZE];
} route_state;

/* One batch of questions. The answers are gathered first, so that the store is not locked while an
 * archive's disk is waited for. */
typedef struct survey {
    const routes *table;
    receipts *store;
    pq *queue;
    route_state *states;
    pq_gap_entry gaps[PQ_GAP_LOG];
    size_t gap_count;
    cut_files *cut;
    FILE *answers;
    const route *silent; /* a bucket that has not answered is not asked again */
} survey;

/* One question. */
typedef struct inquiry {
    survey *all;
    const receipt *question;
    pq_info info;
    bool arrived;
    uint64_t seq; /* 0 if it is not in the queue now */
    const route_state *at;
    catalogue_row *row;
    unsigned stores, links, links_away;
    bool had_reason;
    receipt_reason reason;
    char text[RECEIPT_TEXT_MAX + 1];
} inquiry;

static void answer(survey *all, const receipt *entry)
{
    uint8_t encoded[RECEIPT_SIZE_MAX];
    fwrite(encoded, 1, receipt_encode(entry, encoded), all->answers);
}

/* The gravest is kept. A reason goes to other sites, so it names no local path. */
PRINTF_LIKE(3, 4)
static void give_reason(inquiry *one, receipt_reason reason, const char *format, ...)
{
    if (reason <= one->reason)
        return;
    one->reason = reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(one->text, sizeof one->text, format, arguments);
    va_end(arguments);
}

static bool is_filed(const catalogue_row *row)
{
    return row->state == CATALOGUE_OK || row->state == CATALOGUE_CONFLICT;
}

static bool keep_row(void *context, const catalogue_row *row)
{
    inquiry *one = context;
    if (memcmp(row->info.digest, one->question->digest, PQ_DIGEST_MAX) != 0)
        return true;
    free(one->row);
    one->row = catalogue_row_copy(row);
    return !is_filed(row);
}

static bool is_there(const inquiry *one, receipt *entry)
{
    const route *way = one->at->way;
    struct stat status;
    int cause = one->all->silent == way
                    ? ECOMM
                    : shelf_stat((shelf){way->name, way->remote}, one->row->path, &status);
    if (cause == ECOMM)
        one->all->silent = way;
    if (cause)
        return false;
    file_state now = file_state_of(&status);
    entry->inode = status.st_ino;
    entry->ctime = now.ctime;
    return (uint64_t)now.size == one->row->info.size && now.mtime == one->row->mtime;
}

/* Gives or withdraws the receipt for one->row. False if it was withdrawn. */
static bool vouch(inquiry *one)
{
    receipt entry = receipt_about(RECEIPT_WITHDRAWN, &one->info, one->all->table->relay);
    memcpy(entry.archive, one->at->archive, sizeof entry.archive);
    entry.time = one->row->filed;
    if (is_filed(one->row) && is_there(one, &entry))
        entry.kind = RECEIPT_FILED;
    if (is_filed(one->row) && one->all->silent == one->at->way) {
        give_reason(one, REASON_NOT_FILED, "it was filed, but the archive's store does not answer");
        return true;
    }
    answer(one->all, &entry);
    return entry.kind == RECEIPT_FILED;
}

static void explain_not_arrived(inquiry *one)
{
    give_reason(one, REASON_NOT_ARRIVED, "it has not arrived yet");
    const survey *all = one->all;
    for (const pq_gap_entry *entry = all->gaps; entry < all->gaps + all->gap_count; entry++) {
        feed_set feeds;
        if (entry->gap.reason != PQ_GAP_FAILED &&
            (entry->gap.to ? entry->gap.to : entry->logged) >= one->question->time - SECOND &&
            (feed_set_parse(entry->gap.feeds, &feeds, NULL) != PQ_OK ||
             feed_set_has(&feeds, &one->info)))
            give_reason(one, REASON_LOST,
                        "it has not arrived, and seems lost to a gap: %.380s; use pqrelay resend",
                        gap_show(&entry->gap).text);
    }
}

static void explain_unfiled(inquiry *one)
{
    const catalogue_row *row = one->row;
    if (one->seq > one->at->passed)
        give_reason(one, REASON_NOT_FILED, "it is waiting to be filed");
    else if (row && (row->state == CATALOGUE_REJECTED || row->state == CATALOGUE_WAITING))
        give_reason(one, REASON_REJECTED,
                    "the archive rejected it, since it cannot be filed under its name; see pqrelay "
                    "status there");
    else if (row)
        give_reason(one, REASON_MISSING,
                    "it was filed, but the archive's copy is missing, damaged or replaced; use "
                    "pqrelay resend");
    else if (one->arrived)
        give_reason(one, REASON_MISSING,
                    "the archive's catalogue does not have these bytes: it was dropped as a "
                    "duplicate, or is not listed; use pqrelay resend, or audit --adopt there");
    else
        explain_not_arrived(one);
}

static void ask_archive(inquiry *one)
{
    one->stores++;
    if (one->at->files)
        catalogue_with_id(one->at->files, one->info.id, keep_row, one);
    if (!one->row || !vouch(one))
        explain_unfiled(one);
    free(one->row);
    one->row = NULL;
}

static void ask_link(inquiry *one)
{
    const char *name = one->at->way->name;
    one->links++;
    one->links_away += one->at->away;
    if (one->at->too_old)
        give_reason(one, REASON_TOO_OLD,
                    "the next hop, %.255s, runs a release too old to send receipts; upgrade it, or "
                    "put confirm=next-hop on the WATCH line",
                    name);
    else if (!one->arrived)
        explain_not_arrived(one);
    else if (one->at->away)
        give_reason(one, REASON_ABSENT, "it is held for %.255s, which is not connected", name);
}

static bool is_away(const inquiry *one, const char *relay)
{
    const survey *all = one->all;
    for (size_t i = 0; i < all->table->count; i++)
        if (all->states[i].away && !strcmp(all->states[i].way->name, relay))
            return true;
    return one->links && one->links_away == one->links;
}

/* An archive that can be reached answers for itself, since its file may have gone since. */
static bool recall(void *context, const receipt *entry)
{
    inquiry *one = context;
    const char *own = one->all->table->relay;
    if (memcmp(entry->signature, one->info.signature, PQ_SIGNATURE_SIZE) != 0 ||
        memcmp(entry->digest, one->info.digest, PQ_DIGEST_MAX) != 0)
        return true;
    if (!strcmp(entry->relay, own)) {
        one->had_reason |= entry->kind == RECEIPT_REASON && entry->reason != REASON_NONE;
    } else if (entry->kind == RECEIPT_FILED && entry->repeats < UINT32_MAX &&
               strcmp(one->question->relay, own) != 0 && is_away(one, entry->relay)) {
        receipt again = *entry;
        again.repeats++;
        answer(one->all, &again);
    }
    return true;
}

static void inquire(survey *all, const receipt *question)
{
    inquiry one = {.all = all, .question = question, .info = receipt_info(question)};
    pq_knows(all->queue, &question->signature, 1, &one.arrived, NULL);
    one.seq = one.arrived ? pq_seq_of(all->queue, question->signature) : 0;
    if (!one.seq)
        one.arrived |= (one.seq = cut_files_seq(&all->cut, all->queue, question->signature)) != 0;
    for (one.at = all->states; one.at < all->states + all->table->count; one.at++)
        if (selector_matches(one.at->way->selection, &one.info) &&
            selector_matches(one.at->requested, &one.info))
            (one.at->way->kind == CONFIG_STORE ? ask_archive : ask_link)(&one);
    if (!one.stores && !one.links && all->table->sends_to_ngas)
        give_reason(&one, REASON_UNSELECTED,
                    "no STORE and no held relay selects it, and an NGAS sends no receipts; "
                    "widen one, or put confirm=next-hop on the WATCH line");
    else if (!one.stores && !one.links && all->table->sends_to_ldm)
        give_reason(&one, REASON_UNSELECTED,
                    "no STORE and no held relay selects it, and an LDM is no proof of delivery; "
                    "add or widen one");
    else if (!one.stores && !one.links)
        give_reason(&one, REASON_UNSELECTED,
                    "no STORE and no held subscriber selects it; widen one, or have the WATCH "
                    "line ignore it");
    receipts_find(all->store, question->id, recall, &one);
    if (one.reason == REASON_NONE && !one.had_reason)
        return;
    receipt entry = receipt_about(RECEIPT_REASON, &one.info, all->table->relay);
    entry.reason = one.reason;
    entry.text = one.text;
    answer(all, &entry);
}

static void open_archive(route_state *state)
{
    if (catalogue_open(state->way->catalogue, DATABASE_EXISTING, &state->files, NULL) != PQ_OK)
        return;
    char *id = catalogue_text(state->files, CATALOGUE_ARCHIVE);
    if (!id || !hex_decode(state->archive, sizeof state->archive, id)) {
        catalogue_close(state->files);
        state->files = NULL;
    }
    free(id);
}

/* A SEND keeps its cursor open while it calls, so only its counters tell. */
static bool is_sending(const char *queue, const route *way)
{
    counters *table;
    if (counters_open(queue, &table, NULL) != PQ_OK)
        return false;
    size_t count;
    counter_entry *rows = counters_read(table, &count);
    bool up = false;
    for (size_t i = 0; i < count; i++)
        up |= rows[i].kind == ROW_LINK_OUT && rows[i].configured && rows[i].state != ROW_DOWN &&
              !strcmp(rows[i].peer, way->name);
    free(rows);
    counters_close(table);
    return up;
}

static route_state look_at(const survey *all, const route *way, const pq_cursor_state *cursor)
{
    route_state state = {.way = way, .passed = cursor ? cursor->position.seq : 0};
    if (way->kind == CONFIG_STORE) {
        open_archive(&state);
        return state;
    }
    if (cursor && *cursor->selection)
        selector_parse(cursor->selection, &state.requested, NULL);
    state.too_old = receipts_link(all->store, way->cursor).too_old;
    state.away =
        way->kind == CONFIG_SEND ? !is_sending(all->table->queue, way) : !cursor || !cursor->open;
    return state;
}

static void inquire_all(survey *all, const receipt *questions, size_t count)
{
    pq_cursor_state *cursors;
    size_t cursor_count;
    if (pq_cursor_list(all->queue, &cursors, &cursor_count, NULL) != PQ_OK)
        return;
    pq_gap_list(all->queue, all->gaps, &all->gap_count, NULL);
    const routes *table = all->table;
    all->states = must_alloc(table->count + 1, sizeof *all->states);
    for (size_t i = 0; i < table->count; i++)
        all->states[i] =
            look_at(all, &table->all[i], route_cursor(&table->all[i], cursors, cursor_count));
    for (size_t i = 0; i < count; i++)
        inquire(all, &questions[i]);
    for (size_t i = 0; i < table->count; i++) {
        catalogue_close(all->states[i].files);
        selector_free(all->states[i].requested);
    }
    cut_files_free(all->cut);
    free(all->states);
    free(cursors);
}

/* If the queue cannot be used there is no answer, and the source asks again. */
void questions_answer(const routes *table, receipts *store, const receipt *questions, size_t count)
{
    survey all = {.table = table, .store = store};
    if (!count || pq_open(table->queue, NULL, &all.queue, NULL) != PQ_OK)
        return;
    char *answers;
    size_t size;
    all.answers = must_open_text(&answers, &size);
    inquire_all(&all, questions, count);
    fclose(all.answers);
    pq_close(all.queue);

    receipt entry;
    for (size_t at = 0, length; (length = receipt_decode(answers + at, size - at, &entry));
         at += length)
        (entry.repeats ? receipts_add : receipts_issue)(store, &entry);
    free(answers);
}

pq_status questions_ask(const config *settings, receipts *store, const receipt *questions,
                        size_t count, pq_error *error)
{
    routes *table = routes_new(settings);
    questions_answer(table, store, questions, count);
    routes_free(table);
    for (size_t i = 0; i < count; i++)
        receipts_issue(store, &questions[i]);
    return receipts_commit(store, error);
}
