/* The board's rows. See counters.h. */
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

static void lock_rows(board_file *file)
{
    if (pthread_mutex_lock(&file->claiming) == EOWNERDEAD)
        pthread_mutex_consistent(&file->claiming);
}

static void unlock_rows(board_file *file)
{
    pthread_mutex_unlock(&file->claiming);
}

static board_row *end_of(board_file *file)
{
    unsigned used = file->used;
    return file->rows + MIN(used, BOARD_ROWS);
}

static unsigned number_of(const board_file *file, const board_row *row)
{
    return row ? (unsigned)(row - file->rows) + 1 : 0;
}

static board_row *find(board_file *file, board_kind kind, unsigned owner, const char *name,
                       const char *peer)
{
    for (board_row *row = file->rows; row < end_of(file); row++)
        if (row->kind == (int)kind && row->owner == owner &&
            !strncmp(row->name, name, sizeof row->name - 1) &&
            !strncmp(row->peer, peer, sizeof row->peer - 1))
            return row;
    return NULL;
}

static board_row *worker_with_pid(board_file *file, int pid)
{
    for (board_row *row = file->rows; row < end_of(file); row++)
        if (row->kind == BOARD_WORKER && row->pid == pid)
            return row;
    return NULL;
}

/* A free row, else a new one, else the visitor's that has been down longest, else NULL. */
static board_row *vacancy(board_file *file)
{
    board_row *stalest = NULL;
    for (board_row *row = file->rows; row < end_of(file); row++) {
        if (row->kind == FREE)
            return row;
        if (!row->configured && row->state == BOARD_DOWN &&
            (!stalest || row->state_since < stalest->state_since))
            stalest = row;
    }
    return file->used < BOARD_ROWS ? &file->rows[file->used++] : stalest;
}

static void occupy(board_row *row, board_kind kind, unsigned owner, const char *name,
                   const char *peer)
{
    row->kind = FREE;
    memset(row, 0, sizeof *row);
    text_copy(row->name, sizeof row->name, name);
    text_copy(row->peer, sizeof row->peer, peer);
    row->owner = owner;
    row->state_since = clock_wall();
    row->marks[0].time = row->marks[1].time = clock_steady();
    row->kind = (int)kind;
}

/* A worker whose line was changed may claim another row than its predecessor's. */
static void drop_predecessors(board_file *file, const board_row *claimed)
{
    for (board_row *row = file->rows; claimed->owner && row < end_of(file); row++)
        if (row->owner == claimed->owner && row->configured && row->pid != claimed->pid)
            row->kind = FREE;
}

board_row *board_claim(board *table, board_kind kind, const char *name, const char *peer,
                       bool configured)
{
    static board_row unread;
    if (!table)
        return &unread;
    board_file *file = table->file;
    peer = peer ? peer : "";
    lock_rows(file);
    unsigned owner = kind == BOARD_WORKER ? 0 : number_of(file, worker_with_pid(file, getpid()));
    board_row *row = find(file, kind, owner, name, peer);
    if (!row && (row = vacancy(file)))
        occupy(row, kind, owner, name, peer);
    if (row) {
        row->configured = configured;
        if (kind != BOARD_WORKER)
            row->pid = getpid();
        if (kind != BOARD_WORKER && configured)
            drop_predecessors(file, row);
    }
    unlock_rows(file);
    return row ? row : &unread;
}

void board_worker_died(board *table, int pid)
{
    board_file *file = table->file;
    lock_rows(file);
    board_row *worker = worker_with_pid(file, pid);
    if (worker) {
        int64_t now = clock_steady();
        worker->deaths = now - worker->died < CALM ? worker->deaths + 1 : 1;
        worker->died = now;
    }
    for (board_row *row = file->rows; row < end_of(file); row++) {
        if (row->kind == FREE || row->pid != pid)
            continue;
        board_set_state(row, BOARD_DOWN);
        row->streams = 0;
        row->dead_pid = pid;
    }
    unlock_rows(file);
}

void board_worker_retired(board *table, board_row *worker)
{
    board_file *file = table->file;
    lock_rows(file);
    for (board_row *row = file->rows; row < end_of(file); row++)
        if (row == worker || row->owner == number_of(file, worker))
            row->kind = FREE;
    unlock_rows(file);
}

void board_drop(board_row *row)
{
    row->kind = FREE;
}

void board_sample(board *table)
{
    int64_t now = clock_steady();
    for (board_row *row = table->file->rows; row < end_of(table->file); row++) {
        if (row->kind == FREE || now - row->marks[1].time < BOARD_SAMPLE_EVERY / 2)
            continue;
        row->marks[0] = row->marks[1];
        row->marks[1] = (board_mark){now, row->products, row->bytes, row->wire_bytes};
    }
}

void board_set_state(board_row *row, board_state state)
{
    if (row->state == (int)state)
        return;
    row->state_since = clock_wall();
    row->state = (int)state;
}

static void put_error(board_row *row, const char *text, int64_t time)
{
    row->edits |= 1;
    text_copy(row->last_error, sizeof row->last_error, text);
    row->error_time = time;
    row->edits++;
}

void board_set_error(board_row *row, const char *format, ...)
{
    char text[sizeof row->last_error];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put_error(row, text, clock_wall());
}

void board_clear_error(board_row *row)
{
    if (row->error_time)
        put_error(row, "", 0);
}

void board_set_awaited(board_row *row, const char *text)
{
    row->edits |= 1;
    text_copy(row->awaited, sizeof row->awaited, text);
    row->edits++;
}

static unsigned free_note(board_file *file)
{
    bool taken[BOARD_NOTES + 1] = {false};
    for (const board_row *row = file->rows; row < end_of(file); row++)
        if (row->kind != FREE)
            taken[row->note] = true;
    for (unsigned note = 1; note <= BOARD_NOTES; note++)
        if (!taken[note])
            return note;
    return 0;
}

bool board_set_note(board *table, board_row *row, const char *text)
{
    board_file *file = table->file;
    lock_rows(file);
    unsigned note = row->note ? row->note : free_note(file);
    if (note) {
        row->edits |= 1;
        text_copy(file->notes[note - 1], BOARD_NOTE_SIZE, text);
        row->note = note;
        row->edits++;
    }
    unlock_rows(file);
    return note != 0;
}

/* Its writer may have died in mid-change, so the tries are few, and the end is forced. */
static void read_text(const board_row *row, char *to, const char *from, size_t size)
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

bool board_read_note(const board *table, const board_entry *entry, char note[BOARD_NOTE_SIZE])
{
    const board_row *row = &table->file->rows[entry->number - 1];
    unsigned number = row->note;
    if (number < 1 || number > BOARD_NOTES)
        return false;
    read_text(row, note, table->file->notes[number - 1], BOARD_NOTE_SIZE);
    return true;
}

static double rate_since(const board_mark *mark, uint64_t then, uint64_t count, int64_t now)
{
    int64_t span = now - mark->time;
    return count > then ? (double)(count - then) * SECOND / (double)MAX(span, SECOND) : 0;
}

static void read_row(const board_row *row, int64_t now, board_entry *entry)
{
#define X(name, kind, help) entry->name = row->name;
    BOARD_FIGURES(X)
#undef X
    entry->owner = row->owner;
    entry->pid = row->pid;
    entry->alive = entry->pid && entry->pid != row->dead_pid;
    entry->state = (board_state)(row->state & 3);
    entry->held = row->held;
    entry->configured = row->configured;
    entry->failing = row->deaths >= FAILING_DEATHS && now - row->died < CALM;
    entry->state_since = row->state_since;
    const board_mark *mark = &row->marks[0];
    entry->products_per_second = rate_since(mark, mark->products, entry->products, now);
    entry->bytes_per_second = rate_since(mark, mark->bytes, entry->bytes, now);
    entry->wire_bytes_per_second = rate_since(mark, mark->wire_bytes, entry->wire_bytes, now);
    entry->error_time = row->error_time;
    read_text(row, entry->name, row->name, sizeof entry->name);
    read_text(row, entry->awaited, row->awaited, sizeof entry->awaited);
    read_text(row, entry->peer, row->peer, sizeof entry->peer);
    read_text(row, entry->last_error, row->last_error, sizeof entry->last_error);
}

board_entry *board_read(const board *table, size_t *count)
{
    const board_row *rows = table->file->rows, *end = end_of(table->file);
    board_entry *entries = must_alloc((size_t)(end - rows) + 1, sizeof *entries);
    int64_t now = clock_steady();
    *count = 0;
    for (const board_row *row = rows; row < end; row++) {
        board_entry *entry = &entries[*count];
        entry->kind = (board_kind)row->kind;
        if (entry->kind < BOARD_WORKER || entry->kind > BOARD_LINK_OUT)
            continue;
        entry->number = number_of(table->file, row);
        read_row(row, now, entry);
        ++*count;
    }
    return entries;
}
