#include "pq/cursor/saved_position.h"

#include "base/checksum.h"

static uint64_t check_of(const saved_position *copy, uint64_t salt)
{
    return checksum_seeded(copy, offsetof(saved_position, check), salt);
}

/* 0 for one that is not valid. */
static uint64_t serial_of(const saved_position *copy, uint64_t salt)
{
    return copy->serial && copy->check == check_of(copy, salt) ? copy->serial : 0;
}

static int later_of(const saved_position pair[2], uint64_t salt)
{
    int later = pair[1].serial > pair[0].serial;
    return serial_of(&pair[later], salt) ? later : !later;
}

static saved_position latest(const saved_position pair[2], uint64_t salt, saved_position rival)
{
    if (MAX(pair[0].serial, pair[1].serial) <= rival.serial)
        return rival;
    const saved_position *copy = &pair[later_of(pair, salt)];
    return serial_of(copy, salt) > rival.serial ? *copy : rival;
}

static void put(saved_position *to, saved_position value, uint64_t salt)
{
    value.check = check_of(&value, salt);
    *to = value;
    in_order();
}

static uint64_t live_salt(const pq *queue, const file_cursor *cursor)
{
    return cursor->salt ^ queue->shared->boot;
}

saved_position position_current(const file_cursor *cursor)
{
    saved_position moved = latest(cursor->moved, cursor->salt, (saved_position){0});
    return latest(cursor->saved, cursor->salt, moved);
}

saved_position position_live(const pq *queue, const file_cursor *cursor)
{
    saved_position current = position_current(cursor);
    current.note = 0;
    return latest(cursor->live, live_salt(queue, cursor), current);
}

void position_move(const pq *queue, file_cursor *cursor, const pq_position *position)
{
    saved_position copy = {.position = *position,
                           .note = cursor->kind == PQ_CURSOR_INBOUND ? queue->index->newest : 0,
                           .serial = position_live(queue, cursor).serial + 1};
    put(&cursor->moved[!later_of(cursor->moved, cursor->salt)], copy, cursor->salt);
}

void position_move_behind(const pq *queue, file_cursor *cursor, const pq_position *position)
{
    saved_position live = position_live(queue, cursor);
    position_step(queue, cursor, &live.position, live.note, live.serial + 2);
    saved_position copy = {.position = *position, .serial = live.serial + 1};
    put(&cursor->moved[!later_of(cursor->moved, cursor->salt)], copy, cursor->salt);
}

void position_save(const pq *queue, file_cursor *cursor)
{
    saved_position current = position_current(cursor);
    int later = later_of(cursor->saved, cursor->salt);
    if (serial_of(&cursor->saved[later], cursor->salt) == current.serial)
        return;
    bool later_is_safe = cursor->saved[later].note <= queue->marks->watermark;
    put(&cursor->saved[later_is_safe ? !later : later], current, cursor->salt);
}

void position_step(const pq *queue, file_cursor *cursor, const pq_position *position, uint64_t note,
                   uint64_t serial)
{
    uint64_t salt = live_salt(queue, cursor);
    put(&cursor->live[!later_of(cursor->live, salt)], (saved_position){*position, note, serial, 0},
        salt);
}

void position_recover(const pq *queue, file_cursor *cursor)
{
    for (int i = 0; i < 2; i++) {
        if (cursor->moved[i].note > queue->index->newest)
            cursor->moved[i] = (saved_position){0};
        if (cursor->saved[i].note > queue->index->newest)
            cursor->saved[i] = (saved_position){0};
    }
}
