#include "relay/records/ledger.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/checksum.h"
#include "base/file_system.h"
#include "base/io.h"
#include "relay/records/ledger_schema.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const steps[] = {
    "CREATE TABLE files (path BLOB PRIMARY KEY, size INTEGER, mode INTEGER,"
    " mtime INTEGER, ctime INTEGER, version INTEGER, checksum INTEGER, state INTEGER, seq INTEGER,"
    " time INTEGER, gone INTEGER) WITHOUT ROWID;"
    "CREATE INDEX queued ON files (seq) WHERE state = 2;"
    "CREATE INDEX delivered ON files (time) WHERE state = 3;"
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "CREATE TABLE resends (path BLOB PRIMARY KEY) WITHOUT ROWID",

    "ALTER TABLE files ADD identity INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD since INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD ask INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD safe INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD stuck INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD hashes BLOB;"
    "ALTER TABLE files ADD receipts BLOB;"
    "ALTER TABLE files ADD cut INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD first_seq INTEGER DEFAULT 0;"
    "ALTER TABLE files ADD durable INTEGER DEFAULT 0;"
    "DROP INDEX delivered;"
    "UPDATE files SET since = coalesce(nullif(time, 0), strftime('%s') * 1000000);"
    "CREATE INDEX removable ON files (time) WHERE " REMOVABLE ";"
    "CREATE INDEX unsafe ON files (since) WHERE " UNSAFE ";"
    "CREATE INDEX asked ON files (ask) WHERE " ASKED_ABOUT ";"
    "CREATE INDEX stuck ON files (since) WHERE " STUCK};

static const char *const texts[] = {LEDGER_QUERIES(QUERY_TEXT)};

static const database_kind kind = {"ledger", "move it away, and every watched file is sent again",
                                   steps,    COUNT_OF(steps),
                                   texts,    COUNT_OF(texts)};

static const char *const event_names[] = {"began", "scanned", "pruned", "receipts"};

char *ledger_path(const config *settings, const config_line *line)
{
    feed_name feed = {0};
    feed_parse(line->feeds, &feed, NULL);
    uint64_t sum = checksum_seeded(feed.name, strlen(feed.name), feed.mask);
    sum = checksum_seeded(line->watch.directory, strlen(line->watch.directory), sum);
    return must_format("%s.ledger-%016" PRIx64, settings->queue, sum);
}

pq_status ledger_open(const char *path, database_mode mode, const config_confirm *rule,
                      ledger **opened, pq_error *error)
{
    database *file;
    pq_status status = database_open(&kind, path, mode, &file, error);
    if (status != PQ_OK)
        return status;
    *opened = must_alloc(1, sizeof **opened);
    **opened = (ledger){.file = file,
                        .rule = rule,
                        .in_memory = mode == DATABASE_IN_MEMORY,
                        .unsure_path = must_format("%s-unsure", path)};
    return PQ_OK;
}

void ledger_close(ledger *records)
{
    if (!records)
        return;
    database_close(records->file);
    free(records->unsure_path);
    free(records);
}

pq_status ledger_commit(ledger *records, pq_error *error)
{
    return database_commit(records->file, error);
}

pq_status ledger_flush(ledger *records, pq_error *error)
{
    pq_status status = (records->unsure ? database_sync : database_flush)(records->file, error);
    if (status == PQ_OK && records->unsure)
        records->unsure = unlink(records->unsure_path) != 0;
    return status;
}

void ledger_sync(ledger *records)
{
    (records->in_memory ? database_commit : database_sync)(records->file, NULL);
}

bool ledger_is_at_limit(const ledger *records)
{
    return database_is_at_limit(records->file);
}

static int64_t number_fact(ledger *records, const char *name)
{
    return database_number(records->file, database_write(records->file, FACT, "t", name), 0);
}

static void set_number_fact(ledger *records, const char *name, int64_t value)
{
    database_change(records->file, SET_FACT, "tn", name, value);
}

bool ledger_begin_removing(ledger *records, int64_t through)
{
    if (!records->in_memory) {
        set_number_fact(records, "removing", through);
        return database_sync(records->file, NULL) == PQ_OK;
    }
    int fd = records->unsure ? -1 : open_own_file(records->unsure_path, 0);
    if (fd >= 0) {
        close(fd);
        records->unsure = sync_parent(records->unsure_path);
    }
    return records->unsure && ledger_commit(records, NULL) == PQ_OK;
}

void ledger_end_removing(ledger *records)
{
    set_number_fact(records, "removing", 0);
}

static void end_doubtful_identities(ledger *records)
{
    int64_t through = number_fact(records, "removing");
    if (through) {
        database_change(records->file, END_IDENTITIES, "n", through);
        ledger_end_removing(records);
    }
    if ((records->unsure = access(records->unsure_path, F_OK) == 0))
        set_number_fact(records, "ended", clock_wall());
    records->ended_through = number_fact(records, "ended");
    if (records->unsure && !records->in_memory)
        ledger_flush(records, NULL);
}

/* Pruning visits every row, and so judges each by the new rule. */
static void note_rule(ledger *records)
{
    const config_confirm *rule = records->rule;
    uint64_t sum = rule->next_hop ? 0 : MAX(rule->archives, 1);
    for (size_t i = 0; i < rule->name_count; i++)
        sum = checksum_seeded(rule->names[i], strlen(rule->names[i]), sum);
    if (number_fact(records, "confirm") != (int64_t)sum && ledger_when(records, LEDGER_PRUNED))
        ledger_set_when(records, LEDGER_PRUNED, 1);
    set_number_fact(records, "confirm", (int64_t)sum);
}

uint64_t ledger_attach(ledger *records, const pq_position *newest)
{
    end_doubtful_identities(records);
    note_rule(records);
    sqlite3_stmt *statement = database_write(records->file, FACT, "t", "queue");
    bool same = database_step(records->file, statement) &&
                sqlite3_column_bytes(statement, 0) == QUEUE_ID_SIZE &&
                memcmp(sqlite3_column_blob(statement, 0), newest->queue_id, QUEUE_ID_SIZE) == 0;
    int64_t durable = number_fact(records, "durable");
    if (!same || (uint64_t)durable > newest->seq) {
        durable = 0;
        database_change(records->file, FORGET_RUNS, "");
    }
    ledger_set_durable(records, (uint64_t)durable);

    database_change(records->file, SET_FACT, "tb", "queue", newest->queue_id,
                    sizeof newest->queue_id);
    uint64_t taken_back = database_change(records->file, TAKE_BACK, "n", durable);
    ledger_recount(records);
    return taken_back;
}

void ledger_set_durable(ledger *records, uint64_t seq)
{
    set_number_fact(records, "durable", (int64_t)seq);
}

int64_t ledger_when(ledger *records, ledger_event event)
{
    return number_fact(records, event_names[event]);
}

void ledger_set_when(ledger *records, ledger_event event, int64_t time)
{
    set_number_fact(records, event_names[event], time);
}
