/* The ledger's row for each file, and the requests to send some again. */
#include "relay/records/ledger_schema.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <stdlib.h>

enum { HASHES_COLUMN = 16, RECEIPTS_COLUMN, RUN_COLUMN };
enum { HASHES_SIZE = PQ_SIGNATURE_SIZE + PQ_DIGEST_MAX };

void ledger_recount(ledger *records)
{
    sqlite3_stmt *counts = database_write(records->file, COUNT, "");
    if (database_step(records->file, counts))
        records->counts =
            (ledger_counts){sqlite3_column_int64(counts, 0), sqlite3_column_int64(counts, 1)};
}

ledger_counts ledger_count(const ledger *records)
{
    return records->counts;
}

void ledger_ask_all(ledger *records)
{
    database_change(records->file, ASK_ALL, "");
}

static bool read_path(ledger *records, sqlite3_stmt *statement, char path[PQ_ID_MAX + 1])
{
    if (!database_step(records->file, statement))
        return false;
    const char *text = (const char *)sqlite3_column_text(statement, 0);
    text_copy(path, PQ_ID_MAX + 1, text ? text : "");
    return true;
}

static ledger_counts counts_of(const ledger_row *row)
{
    bool unsafe = !row->safe && !row->gone && row->version > 0 && row->state >= LEDGER_QUEUED &&
                  row->state <= LEDGER_DONE;
    return (ledger_counts){unsafe, unsafe && row->stuck};
}

static bool read_row(ledger *records, sqlite3_stmt *statement, ledger_row *row)
{
    if (!read_path(records, statement, row->path))
        return false;
    row->seen =
        (file_state){sqlite3_column_int64(statement, 1), sqlite3_column_int64(statement, 2),
                     sqlite3_column_int64(statement, 3), sqlite3_column_int64(statement, 4)};
    row->version = sqlite3_column_int64(statement, 5);
    row->checksum = (uint64_t)sqlite3_column_int64(statement, 6);
    row->state = (ledger_state)sqlite3_column_int(statement, 7);
    row->seq = (uint64_t)sqlite3_column_int64(statement, 8);
    row->time = sqlite3_column_int64(statement, 9);
    row->gone = sqlite3_column_int64(statement, 10);
    row->since = sqlite3_column_int64(statement, 12);
    row->identity =
        row->since > records->ended_through ? (uint64_t)sqlite3_column_int64(statement, 11) : 0;
    row->ask = sqlite3_column_int64(statement, 13);
    row->safe = sqlite3_column_int(statement, 14);
    row->stuck = sqlite3_column_int(statement, 15);
    const uint8_t *hashes = sqlite3_column_blob(statement, HASHES_COLUMN);
    static const uint8_t unknown[HASHES_SIZE];
    row->hashed = sqlite3_column_bytes(statement, HASHES_COLUMN) == HASHES_SIZE;
    memcpy(row->signature, row->hashed ? hashes : unknown, PQ_SIGNATURE_SIZE);
    memcpy(row->digest, row->hashed ? hashes + PQ_SIGNATURE_SIZE : unknown, PQ_DIGEST_MAX);
    const uint8_t *kept = sqlite3_column_blob(statement, RECEIPTS_COLUMN);
    confirmations_decode(kept, (size_t)sqlite3_column_bytes(statement, RECEIPTS_COLUMN),
                         &row->receipts);
    row->run = (ledger_run){(uint64_t)sqlite3_column_int64(statement, RUN_COLUMN),
                            (uint64_t)sqlite3_column_int64(statement, RUN_COLUMN + 1),
                            (uint64_t)sqlite3_column_int64(statement, RUN_COLUMN + 2)};
    row->counted = counts_of(row);
    return true;
}

bool ledger_get(ledger *records, const char *path, ledger_row *row)
{
    return read_row(records, database_write(records->file, GET, "p", path), row);
}

bool ledger_peek(ledger *records, const char *path, ledger_row *row)
{
    return read_row(records, database_read(records->file, GET, "p", path), row);
}

static void count_as(ledger *records, const ledger_row *row, ledger_counts now)
{
    records->counts.unsafe += now.unsafe - row->counted.unsafe;
    records->counts.stuck += now.stuck - row->counted.stuck;
}

/* The grace period of remove= runs from when a file is both delivered and safe. */
static void judge(ledger *records, ledger_row *row)
{
    bool was_safe = row->safe;
    row->safe = confirmations_suffice(&row->receipts, records->rule,
                                      row->state == LEDGER_DELIVERED ||
                                          (row->state == LEDGER_OUTDATED && was_safe));
    if (row->safe && !was_safe && !records->rule->next_hop)
        row->time = clock_wall();
    row->stuck &= !row->safe;
    if (row->gone)
        row->identity = 0;
    count_as(records, row, counts_of(row));
    row->counted = counts_of(row);
}

void ledger_put(ledger *records, ledger_row *row)
{
    judge(records, row);
    uint8_t hashes[HASHES_SIZE], kept[sizeof row->receipts];
    memcpy(mempcpy(hashes, row->signature, PQ_SIGNATURE_SIZE), row->digest, PQ_DIGEST_MAX);
    database_change(records->file, PUT, "pnnnnnnnnnnnnnnnbbnnn", row->path, row->seen.size,
                    row->seen.mode, row->seen.mtime, row->seen.ctime, row->version, row->checksum,
                    (int64_t)row->state, row->seq, row->time, row->gone, row->identity, row->since,
                    row->ask, (int64_t)row->safe, (int64_t)row->stuck, hashes,
                    row->hashed ? sizeof hashes : 0, kept,
                    confirmations_encode(&row->receipts, kept), row->run.cut, row->run.first_seq,
                    row->run.offset);
}

void ledger_forget(ledger *records, const ledger_row *row)
{
    count_as(records, row, (ledger_counts){0});
    database_change(records->file, FORGET, "p", row->path);
}

void ledger_row_set_hashes(ledger_row *row, const pq_info *info)
{
    row->hashed = true;
    row->checksum = info->checksum;
    memcpy(row->signature, info->signature, PQ_SIGNATURE_SIZE);
    memcpy(row->digest, info->digest, PQ_DIGEST_MAX);
}

bool ledger_row_is_overdue(const ledger_row *row)
{
    return row->state != LEDGER_QUEUED && (!row->identity || clock_wall() - row->time > DAY);
}

bool ledger_row_was_sent(const ledger_row *row)
{
    return row->version && row->state != LEDGER_INTENDED &&
           (row->state != LEDGER_OUTDATED || row->gone);
}

bool ledger_row_covers(const ledger_row *row, const file_state *now)
{
    return row->state != LEDGER_INTENDED && row->state != LEDGER_OUTDATED &&
           file_states_equal(&row->seen, now);
}

bool ledger_first(ledger *records, ledger_order order, ledger_row *row)
{
    return read_row(records, database_read(records->file, order, ""), row);
}

bool ledger_first_after(ledger *records, const char *path, ledger_row *row)
{
    return read_row(records, database_read(records->file, AFTER, "p", path), row);
}

bool ledger_skim_after(ledger *records, const char *path, ledger_row *row)
{
    return read_row(records, database_read(records->file, SKIM, "p", path), row);
}

/* The query is given the folder, and the bounds of all below it. */
static void change_below(ledger *records, ledger_query query, const char *folder)
{
    char *from = must_format("%s/", folder), *to = must_format("%s%c", folder, '/' + 1);
    database_change(records->file, query, "ppp", folder, from, to);
    free(from);
    free(to);
}

void ledger_end_identities(ledger *records, const char *folder)
{
    change_below(records, END_BELOW, folder);
}

void ledger_ask_resend(ledger *records, const char *path)
{
    database_change(records->file, ASK, "p", path);
}

bool ledger_take_resend(ledger *records, char path[PQ_ID_MAX + 1])
{
    if (!read_path(records, database_write(records->file, ASKED, ""), path))
        return false;
    if (*path)
        change_below(records, OUTDATE, path);
    else
        database_change(records->file, OUTDATE_ALL, "");
    database_change(records->file, ANSWER, "p", path);
    ledger_recount(records);
    return true;
}
