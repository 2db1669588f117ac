/* The rows of counters. */
#include "relay/worker/counters_file.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/text.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* A worker keeps failing once it has died this often, each time within CALM of the last. */
enum { FAILING_DEATHS = 3 };
#define CALM (90 * SECOND)

enum { FREE = 0, READ_TRIES = 20 };

static void lock_rows(counters_file *file)
{
    if (pthread_mutex_lock(&file->claiming) == EOWNERDEAD)
        pthread_mutex_consistent(&file->claiming);
}

static void unlock_rows(counters_file *file)
{
    pthread_mutex_unlock(&file->claiming);
}

static counter_row *end_of(counters_file *file)
{
    unsigned used = file->used;
    return file->rows + MIN(used, COUNTERS_ROWS);
}

static unsigned number_of(const counters_file *file, const counter_row *row)
{
    return row ? (unsigned)(row - file->rows) + 1 : 0;
}

static counter_row *find(counters_file *file, row_kind kind, unsigned owner, const char *name,
                         const char *peer)
{
    for (counter_row *row = file->rows; row < end_of(file); row++)
        if (row->kind == (int)kind && row->owner == owner &&
            !strncmp(row->name, name, sizeof row->name - 1) &&
            !strncmp(row->peer, peer, sizeof row->peer - 1))
            return row;
    return NULL;
}

static counter_row *worker_with_pid(counters_file *file, int pid)
{
    for (counter_row *row = file->rows; row < end_of(file); row++)
        if (row->kind == ROW_WORKER && row->pid == pid)
            return row;
    return NULL;
}

/* A free row, else a new one, else the visitor's that has been down longest, else NULL. */
static counter_row *vacancy(counters_file *file)
{
    counter_row *stalest = NULL;
    for (counter_row *row = file->rows; row < end_of(file); row++) {
        if (row->kind == FREE)
            return row;
        if (!row->configured && row->state == ROW_DOWN &&
            (!stalest || row->state_since < stalest->state_since))
            stalest = row;
    }
    return file->used < COUNTERS_ROWS ? &file->rows[file->used++] : stalest;
}

static void occupy(counter_row *row, row_kind kind, unsigned owner, const char *name,
                   const char *peer)
{
    row->kind = FREE;
    memset(row, 0, sizeof *row);
    text_copy(row->name, sizeof row->name, name);
    text_copy(row->peer, sizeof row->peer, peer);
    row->owner = owner;
    row->state_since = clock_wall();
    row->samples[0].time = row->samples[1].time = clock_steady();
    row->kind = (int)kind;
}

/* A worker whose line was changed may claim another row than its predecessor's. */
static void drop_predecessors(counters_file *file, const counter_row *claimed)
{
    for (counter_row *row = file->rows; claimed->owner && row < end_of(file); row++)
        if (row->owner == claimed->owner && row->configured && row->pid != claimed->pid)
            row->kind = FREE;
}

counter_row *counters_claim(counters *table, row_kind kind, const char *name, const char *peer,
                            bool configured)
{
    static counter_row unread;
    if (!table)
        return &unread;
    counters_file *file = table->file;
    peer = peer ? peer : "";
    lock_rows(file);
    unsigned owner = kind == ROW_WORKER ? 0 : number_of(file, worker_with_pid(file, getpid()));
    counter_row *row = find(file, kind, owner, name, peer);
    if (!row && (row = vacancy(file)))
        occupy(row, kind, owner, name, peer);
    if (row) {
        row->configured = configured;
        if (kind != ROW_WORKER)
            row->pid = getpid();
        if (kind != ROW_WORKER && configured)
            drop_predecessors(file, row);
    }
    unlock_rows(file);
    return row ? row : &unread;
}

void counters_worker_died(counters *table, int pid)
{
    counters_file *file = table->file;
    lock_rows(file);
    counter_row *worker = worker_with_pid(file, pid);
    if (worker) {
        int64_t now = clock_steady();
        worker->deaths = now - worker->died < CALM ? worker->deaths + 1 : 1;
        worker->died = now;
    }
    for (counter_row *row = file->rows; row < end_of(file); row++) {
        if (row->kind == FREE || row->pid != pid)
            continue;
        row_set_state(row, ROW_DOWN);
        row->streams = 0;
        row->dead_pid = pid;
    }
    unlock_rows(file);
}

void counters_worker_retired(counters *table, counter_row *worker)
{
    counters_file *file = table->file;
    lock_rows(file);
    for (counter_row *row = file->rows; row < end_of(file); row++)
        if (row == worker || row->owner == number_of(file, worker))
            row->kind = FREE;
    unlock_rows(file);
}

void counters_drop(counter_row *row)
{
    row->kind = FREE;
}

void counters_sample(counters *table)
{
    int64_t now = clock_steady();
    for (counter_row *row = table->file->rows; row < end_of(table->file); row++) {
        if (row->kind == FREE || now - row->samples[1].time < COUNTERS_SAMPLE_EVERY / 2)
            continue;
        row->samples[0] = row->samples[1];
        row->samples[1] = (counter_sample){now, row->products, row->bytes, row->wire_bytes};
    }
}

void row_set_state(counter_row *row, row_state state)
{
    if (row->state == (int)state)
        return;
    row->state_since = clock_wall();
    row->state = (int)state;
}

static void put_error(counter_row *row, const char *text, int64_t time)
{
    row->edits |= 1;
    text_copy(row->last_error, sizeof row->last_error, text);
    row->error_time = time;
    row->edits++;
}

void row_set_error(counter_row *row, const char *format, ...)
{
    char text[sizeof row->last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_error(row, text, clock_wall());
}

void row_clear_error(counter_row *row)
{
    if (row->error_time)
        put_error(row, "", 0);
}

void row_set_peer_name(counter_row *row, const char *name)
{
    row->edits |= 1;
    text_copy(row->peer_name, sizeof row->peer_name, name);
    row->edits++;
}

void counters_set_unsafe(counter_row *row, const char *oldest, const char *stuck_reason)
{
    row->edits |= 1;
    text_copy(row->unsafe_oldest, sizeof row->unsafe_oldest, oldest);
    text_copy(row->stuck_reason, sizeof row->stuck_reason, stuck_reason);
    row->edits++;
}

static void put_text(counter_row *row, char to[ROW_ERROR_SIZE], const char *text)
{
    row->edits |= 1;
    text_copy(to, ROW_ERROR_SIZE, text);
    row->edits++;
}

void counters_set_awaited(counter_row *row, const char *text)
{
    put_text(row, row->awaited, text);
}

void counters_set_short_set(counter_row *row, const char *text)
{
    put_text(row, row->short_set, text);
}

void counters_set_failing_command(counter_row *row, const char *text)
{
    put_text(row, row->failing_command, text);
}

void counters_set_runs(counter_row *row, const row_run runs[ROW_RUNS])
{
    row->edits |= 1;
    memcpy(row->shown_runs, runs, sizeof row->shown_runs);
    row->edits++;
}

static unsigned free_note(counters_file *file)
{
    bool taken[COUNTERS_NOTES + 1] = {false};
    for (const counter_row *row = file->rows; row < end_of(file); row++)
        if (row->kind != FREE)
            taken[row->note] = true;
    for (unsigned note = 1; note <= COUNTERS_NOTES; note++)
        if (!taken[note])
            return note;
    return 0;
}

bool counters_set_note(counters *table, counter_row *row, const char *text)
{
    counters_file *file = table->file;
    lock_rows(file);
    unsigned note = row->note ? row->note : free_note(file);
    if (note) {
        row->edits |= 1;
        text_copy(file->notes[note - 1], COUNTERS_NOTE_SIZE, text);
        row->note = note;
        row->edits++;
    }
    unlock_rows(file);
    return note != 0;
}

/* Its writer may have died in mid-change, so the tries are few, and the end is forced. */
static void read_text(const counter_row *row, char *to, const char *from, size_t size)
{
    for (int tries = 0; tries < READ_TRIES; tries++) {
        unsigned edits = row->edits;
        memcpy(to, from, size);
        if (edits % 2 == 0 && edits == row->edits)
            break;
        sched_yield();
    }
    to[size - 1] = '\0';
}

bool counters_read_note(const counters *table, const counter_entry *entry,
                        char note[COUNTERS_NOTE_SIZE])
{
    const counter_row *row = &table->file->rows[entry->number - 1];
    unsigned number = row->note;
    if (number < 1 || number > COUNTERS_NOTES)
        return false;
    read_text(row, note, table->file->notes[number - 1], COUNTERS_NOTE_SIZE);
    return true;
}

static double rate_since(const counter_sample *sample, uint64_t then, uint64_t count, int64_t now)
{
    int64_t span = now - sample->time;
    return count > then ? (double)(count - then) * SECOND / (double)MAX(span, SECOND) : 0;
}

static void read_row(const counter_row *row, int64_t now, counter_entry *entry)
{
#define X(name, kind, help) entry->name = row->name;
    ROW_FIGURES(X)
#undef X
    entry->owner = row->owner;
    entry->pid = row->pid;
    entry->alive = entry->pid && entry->pid != row->dead_pid;
    entry->state = (row_state)(row->state & 3);
    entry->held = row->held;
    entry->configured = row->configured;
    entry->failing = row->deaths >= FAILING_DEATHS && now - row->died < CALM;
    entry->state_since = row->state_since;
    const counter_sample *sample = &row->samples[0];
    entry->products_per_second = rate_since(sample, sample->products, entry->products, now);
    entry->bytes_per_second = rate_since(sample, sample->bytes, entry->bytes, now);
    entry->wire_bytes_per_second = rate_since(sample, sample->wire_bytes, entry->wire_bytes, now);
    entry->error_time = row->error_time;
#define X(name, size) read_text(row, entry->name, row->name, size);
    ROW_TEXTS(X)
#undef X
    for (size_t i = 0; i < ROW_RUNS; i++) {
        entry->shown_runs[i] = row->shown_runs[i];
        read_text(row, entry->shown_runs[i].id, row->shown_runs[i].id, ROW_NAME_SIZE);
    }
}

counter_entry *counters_read(const counters *table, size_t *count)
{
    const counter_row *rows = table->file->rows, *end = end_of(table->file);
    counter_entry *entries = must_alloc((size_t)(end - rows) + 1, sizeof *entries);
    int64_t now = clock_steady();
    *count = 0;
    for (const counter_row *row = rows; row < end; row++) {
        counter_entry *entry = &entries[*count];
        entry->kind = (row_kind)row->kind;
        if (entry->kind < ROW_WORKER || entry->kind > ROW_LINK_OUT)
            continue;
        entry->number = number_of(table->file, row);
        read_row(row, now, entry);
        ++*count;
    }
    return entries;
}
