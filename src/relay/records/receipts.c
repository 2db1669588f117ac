#include "relay/records/receipts.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/file_system.h"
#include "base/text.h"
#include "pq/events.h"
#include "relay/common/log.h"
#include "relay/records/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define KEPT_FOR (7 * DAY)
#define SIZE_MOST (256 * MIB)
#define RESERVE MIB
enum { EXPIRY_STEP = 64 };

#define IS_QUESTION "substr(entry, 3, 1) = x'03'"

/* A mark is the time of adding, made unique, so that marks go on rising in a store begun anew. */
static const char *const steps[] = {
    "CREATE TABLE entries (mark INTEGER PRIMARY KEY, id BLOB, matter INTEGER, issued INTEGER,"
    " repeats INTEGER, entry BLOB, UNIQUE (id, matter));"
    "CREATE INDEX questions ON entries (mark) WHERE " IS_QUESTION ";"
    "CREATE TABLE links (name BLOB PRIMARY KEY, mark INTEGER, too_old INTEGER) WITHOUT ROWID;"
    "CREATE TABLE losses (time INTEGER PRIMARY KEY)"};

#define QUERIES(X)                                                                                 \
    X(NEWEST, "SELECT max(mark) FROM entries")                                                     \
    X(ADD, "INSERT OR IGNORE INTO entries VALUES (?3, ?1, ?2, ?4, ?5, ?6)")                        \
    X(REPLACE, "REPLACE INTO entries VALUES (?3, ?1, ?2, ?4, ?5, ?6)")                             \
    X(LAST_WORD, "SELECT issued, repeats FROM entries WHERE id = ?1 AND matter = ?2")              \
    X(AFTER, "SELECT entry, mark FROM entries WHERE mark > ? ORDER BY mark")                       \
    X(QUESTIONS,                                                                                   \
      "SELECT entry, mark FROM entries INDEXED BY questions WHERE mark > ? AND " IS_QUESTION       \
      " ORDER BY mark")                                                                            \
    X(ABOUT, "SELECT entry, mark FROM entries WHERE id = ?")                                       \
    X(NEXT_ID, "SELECT id FROM entries WHERE id > ? ORDER BY id LIMIT 1")                          \
    X(SIZE, "SELECT (page_count - freelist_count) * page_size"                                     \
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size")                    \
    X(EXPIRE, "DELETE FROM entries WHERE mark IN"                                                  \
              " (SELECT mark FROM entries WHERE mark < ? ORDER BY mark LIMIT ?)")                  \
    X(LINK, "SELECT mark, too_old FROM links WHERE name = ?")                                      \
    X(SET_LINK, "REPLACE INTO links VALUES (?, ?, ?)")                                             \
    X(LOST_AT, "SELECT max(time) FROM losses")                                                     \
    X(SET_LOST_AT, "REPLACE INTO losses VALUES (?)")

typedef enum query { QUERIES(QUERY_NAME) } query;
static const char *const queries[] = {QUERIES(QUERY_TEXT)};

static const database_kind kind = {"receipt store", "it is begun anew, and questions refill it",
                                   steps,           COUNT_OF(steps),
                                   queries,         COUNT_OF(queries)};

struct receipts {
    char *queue_path, *path, *reserve_path;
    pq *queue;
    database *file;
    pq_error failure; /* to open it */
    bool may_replace;
    bool lost; /* and the new file has yet to say so */
    /* Since the last commit. */
    bool in_use, withdrew;
    int64_t newest, added;
    int64_t unchecked; /* entries added since the size was last looked at */
};

receipts *receipts_open(const char *queue_path, pq *queue)
{
    receipts *store = must_alloc(1, sizeof *store);
    store->queue_path = must_copy(queue_path);
    store->path = must_format("%s.receipts", queue_path);
    store->reserve_path = must_format("%s-reserve", store->path);
    store->queue = queue;
    store->may_replace = queue;
    store->unchecked = EXPIRY_STEP;
    return store;
}

static void close_file(receipts *store)
{
    database_close(store->file);
    store->file = NULL;
}

void receipts_close(receipts *store)
{
    if (!store)
        return;
    close_file(store);
    free(store->queue_path);
    free(store->path);
    free(store->reserve_path);
    free(store);
}

static void let_go_of_removed(receipts *store)
{
    close_file(store);
    if (!store->may_replace)
        return;
    log_warn("the receipt store %s has been removed; %s", store->path, kind.remedy);
    if (access(store->path, F_OK) != 0)
        database_set_aside(store->path, NULL); /* its log may be left */
    store->lost = true;
}

static void set_aside(receipts *store, const pq_error *damage)
{
    if (!store->may_replace)
        return;
    log_warn("%s", damage->message);
    close_file(store);
    store->lost = database_set_aside(store->path, NULL) == PQ_OK;
}

static void note_loss(receipts *store)
{
    database_change(store->file, SET_LOST_AT, "n", clock_wall());
    store->lost = database_commit(store->file, NULL) != PQ_OK;
}

static pq_status open_file(receipts *store, bool create)
{
    database_mode mode = create || store->lost ? DATABASE_CREATE : DATABASE_EXISTING;
    pq_error error;
    pq_status status = database_open(&kind, store->path, mode, &store->file, &error);
    store->failure = status == PQ_OK || status == PQ_NOT_FOUND ? (pq_error){0} : error;
    if (status == PQ_OK && store->lost)
        note_loss(store);
    return status;
}

/* False if there is no file to use. A command that only reads may be another user's, so it leaves
 * making and replacing the file to the relay. */
static bool use(receipts *store, bool writing)
{
    store->may_replace |= writing;
    if (!store->in_use && store->file && database_has_moved(store->file))
        let_go_of_removed(store);
    store->in_use = true;
    if (!store->file && store->failure.status == PQ_OK && open_file(store, writing) == PQ_DAMAGED) {
        set_aside(store, &store->failure);
        open_file(store, writing);
    }
    return store->file;
}

static int64_t number_from(receipts *store, sqlite3_stmt *statement)
{
    return database_number(store->file, statement, 0);
}

/* Entries with one id are on the same matter if one relay says them of the same bytes, and both are
 * questions, or reasons, or about one archive. An archive knows a file by its id and digest, so one
 * withdrawal ends the receipt whatever signature that had. */
static uint64_t matter_of(const receipt *entry)
{
    uint64_t topic = entry->kind == RECEIPT_WITHDRAWN ? RECEIPT_FILED : entry->kind;
    uint64_t sum = topic << 32 | entry->feed_mask;
    sum = checksum_seeded(entry->feed, strlen(entry->feed), sum);
    sum = checksum_seeded(entry->digest, sizeof entry->digest, sum);
    sum = topic == RECEIPT_FILED ? checksum_seeded(entry->archive, sizeof entry->archive, sum)
                                 : checksum_seeded(entry->signature, sizeof entry->signature, sum);
    return checksum_seeded(entry->relay, strlen(entry->relay), sum);
}

static sqlite3_stmt *last_word(receipts *store, const receipt *entry)
{
    return database_read(store->file, LAST_WORD, "pn", entry->id, matter_of(entry));
}

static bool put(receipts *store, query how, const receipt *entry)
{
    if (!store->newest)
        store->newest =
            MAX(number_from(store, database_write(store->file, NEWEST, "")), clock_wall());
    uint8_t encoded[RECEIPT_SIZE_MAX];
    if (!database_change(store->file, how, "pnnnnb", entry->id, matter_of(entry), ++store->newest,
                         entry->issued, (int64_t)entry->repeats, encoded,
                         receipt_encode(entry, encoded)))
        return false;
    store->added++;
    store->withdrew |= entry->kind == RECEIPT_WITHDRAWN;
    return true;
}

void receipts_issue(receipts *store, const receipt *entry)
{
    receipt own = *entry;
    own.issued = clock_wall();
    own.repeats = 0;
    if (!use(store, true) || put(store, ADD, &own))
        return;
    int64_t last = number_from(store, last_word(store, &own));
    own.issued = MAX(own.issued, last + 1); /* the clock may have been set back */
    put(store, REPLACE, &own);
}

bool receipts_is_news(receipts *store, const receipt *entry)
{
    if (!use(store, false))
        return true;
    sqlite3_stmt *last = last_word(store, entry);
    if (!database_step(store->file, last))
        return true;
    int64_t issued = sqlite3_column_int64(last, 0);
    return entry->issued > issued ||
           (entry->issued == issued && entry->repeats > sqlite3_column_int64(last, 1));
}

void receipts_add(receipts *store, const receipt *entry)
{
    if (use(store, true) && !put(store, ADD, entry) && receipts_is_news(store, entry))
        put(store, REPLACE, entry);
}

static bool drop_oldest(receipts *store, int64_t before, int64_t most)
{
    return database_change(store->file, EXPIRE, "nn", before, most);
}

/* Each commit does a share in proportion to what it adds, so that none takes long. */
static void expire(receipts *store)
{
    drop_oldest(store, clock_wall() - KEPT_FOR, 2 * store->added + EXPIRY_STEP);
    if ((store->unchecked += store->added) < EXPIRY_STEP)
        return;
    store->unchecked = 0;
    while ((uint64_t)number_from(store, database_read(store->file, SIZE, "")) > SIZE_MOST &&
           drop_oldest(store, store->newest - store->added, store->added + EXPIRY_STEP))
        ;
}

static void wake_readers(const receipts *store)
{
    pq *queue = store->queue;
    if (queue || pq_open(store->queue_path, NULL, &queue, NULL) == PQ_OK)
        pq_events_signal(queue, PQ_EVENT_RECEIPTS);
    if (!store->queue)
        pq_close(queue);
}

pq_status receipts_commit(receipts *store, pq_error *error)
{
    pq_status status = store->failure.status;
    if (store->added)
        expire(store);
    if (store->file) /* nobody asks about a file that seems safe, so a withdrawal must last */
        status = (store->withdrew ? database_sync : database_commit)(store->file, &store->failure);
    if (status == PQ_OK && store->added)
        wake_readers(store);
    if (status == PQ_DAMAGED && store->file && !database_has_moved(store->file))
        set_aside(store, &store->failure);
    if (status != PQ_OK)
        close_file(store);
    if (status != PQ_OK && store->failure.system_errno == ENOSPC)
        unlink(store->reserve_path);
    if (status != PQ_OK && error)
        *error = store->failure;
    store->failure.status = PQ_OK;
    store->in_use = store->withdrew = false;
    store->newest = store->added = 0;
    return status;
}

static bool visit_rows(receipts *store, sqlite3_stmt *rows, int64_t *mark, receipt_visitor *visit,
                       void *context)
{
    while (database_step(store->file, rows)) {
        receipt entry;
        const void *encoded = sqlite3_column_blob(rows, 0);
        *mark = sqlite3_column_int64(rows, 1);
        if (receipt_decode(encoded, (size_t)sqlite3_column_bytes(rows, 0), &entry) &&
            !visit(context, &entry))
            return true;
    }
    return false;
}

static bool read_after(receipts *store, query which, int64_t *mark, receipt_visitor *visit,
                       void *context)
{
    if (!use(store, false))
        return false;
    /* Only a store that was lost, and a clock that was set back, leave a mark beyond the end. */
    if (*mark > clock_wall() && *mark > number_from(store, database_read(store->file, NEWEST, "")))
        *mark = 0;
    return visit_rows(store, database_read(store->file, which, "n", *mark), mark, visit, context);
}

bool receipts_read(receipts *store, int64_t *mark, receipt_visitor *visit, void *context)
{
    return read_after(store, AFTER, mark, visit, context);
}

bool receipts_read_questions(receipts *store, int64_t *mark, receipt_visitor *visit, void *context)
{
    return read_after(store, QUESTIONS, mark, visit, context);
}

void receipts_find(receipts *store, const char *id, receipt_visitor *visit, void *context)
{
    if (use(store, false))
        visit_rows(store, database_read(store->file, ABOUT, "p", id), &(int64_t){0}, visit,
                   context);
}

bool receipts_next_id(receipts *store, char id[PQ_ID_MAX + 1])
{
    if (!use(store, false))
        return false;
    sqlite3_stmt *row = database_read(store->file, NEXT_ID, "p", id);
    const char *next =
        database_step(store->file, row) ? (const char *)sqlite3_column_text(row, 0) : NULL;
    if (next)
        text_copy(id, PQ_ID_MAX + 1, next);
    return next;
}

enum { RECEIPTS_WEIGHED = 64 };

typedef struct reason_search {
    const uint8_t *signature;
    struct {
        uint64_t relay; /* a checksum of its name */
        int64_t issued;
    } filed[RECEIPTS_WEIGHED];
    size_t filed_count;
    receipt_verdict verdict;
} reason_search;

static bool is_of(const reason_search *search, const receipt *entry, receipt_kind wanted)
{
    return entry->kind == wanted && !memcmp(entry->signature, search->signature, PQ_SIGNATURE_SIZE);
}

static bool note_filed(void *context, const receipt *entry)
{
    reason_search *search = context;
    if (is_of(search, entry, RECEIPT_FILED)) {
        search->filed[search->filed_count].relay = checksum_of(entry->relay, strlen(entry->relay));
        search->filed[search->filed_count++].issued = entry->issued;
    }
    return search->filed_count < RECEIPTS_WEIGHED;
}

/* A relay's reason ends when that relay goes on to file it. */
static bool weigh_reason(void *context, const receipt *entry)
{
    reason_search *search = context;
    if (!is_of(search, entry, RECEIPT_REASON) || entry->reason <= search->verdict.reason)
        return true;
    uint64_t relay = checksum_of(entry->relay, strlen(entry->relay));
    for (size_t i = 0; i < search->filed_count; i++)
        if (search->filed[i].relay == relay && search->filed[i].issued > entry->issued)
            return true;
    search->verdict.reason = entry->reason;
    text_copy(search->verdict.relay, sizeof search->verdict.relay, entry->relay);
    text_copy(search->verdict.text, sizeof search->verdict.text, entry->text);
    return true;
}

receipt_verdict receipts_reason(receipts *store, const char *id, const uint8_t *signature)
{
    reason_search search = {.signature = signature};
    receipts_find(store, id, note_filed, &search);
    receipts_find(store, id, weigh_reason, &search);
    return search.verdict;
}

receipt_link receipts_link(receipts *store, const char *name)
{
    if (!use(store, false))
        return (receipt_link){0};
    sqlite3_stmt *row = database_read(store->file, LINK, "p", name);
    if (!database_step(store->file, row))
        return (receipt_link){0};
    return (receipt_link){sqlite3_column_int64(row, 0), sqlite3_column_int(row, 1)};
}

void receipts_set_link(receipts *store, const char *name, receipt_link link)
{
    if (use(store, true))
        database_change(store->file, SET_LINK, "pnn", name, link.mark, (int64_t)link.too_old);
}

int64_t receipts_lost_at(receipts *store)
{
    return use(store, false) ? number_from(store, database_read(store->file, LOST_AT, "")) : 0;
}

void receipts_reserve_room(receipts *store)
{
    int fd = open_own_file(store->reserve_path, 0);
    if (fd < 0)
        return;
    if (posix_fallocate(fd, 0, RESERVE) != 0)
        unlink(store->reserve_path);
    close(fd);
}
