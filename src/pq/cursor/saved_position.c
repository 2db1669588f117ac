#include "pq/cursor/saved_position.h"

#include "base/checksum.h"

static uint64_t check_of(const cursor_mark *mark, uint64_t salt)
{
    return checksum_seeded(mark, offsetof(cursor_mark, check), salt);
}

/* 0 for one that is not valid. */
static uint64_t stamp_of(const cursor_mark *mark, uint64_t salt)
{
    return mark->stamp && mark->check == check_of(mark, salt) ? mark->stamp : 0;
}

static int later_of(const cursor_mark pair[2], uint64_t salt)
{
    int later = pair[1].stamp > pair[0].stamp;
    return stamp_of(&pair[later], salt) ? later : !later;
}

static cursor_mark latest(const cursor_mark pair[2], uint64_t salt, cursor_mark rival)
{
    if (MAX(pair[0].stamp, pair[1].stamp) <= rival.stamp)
        return rival;
    const cursor_mark *mark = &pair[later_of(pair, salt)];
    return stamp_of(mark, salt) > rival.stamp ? *mark : rival;
}

static void put(cursor_mark *to, cursor_mark value, uint64_t salt)
{
    value.check = check_of(&value, salt);
    *to = value;
    in_order();
}

static uint64_t live_salt(const pq *queue, const file_cursor *cursor)
{
    return cursor->salt ^ queue->shared->boot;
}

cursor_mark mark_current(const file_cursor *cursor)
{
    cursor_mark moved = latest(cursor->moved, cursor->salt, (cursor_mark){0});
    return latest(cursor->saved, cursor->salt, moved);
}

cursor_mark mark_live(const pq *queue, const file_cursor *cursor)
{
    cursor_mark current = mark_current(cursor);
    current.note = 0;
    return latest(cursor->live, live_salt(queue, cursor), current);
}

void mark_move(const pq *queue, file_cursor *cursor, const pq_position *position)
{
    cursor_mark mark = {.position = *position,
                        .note = cursor->kind == PQ_CURSOR_INBOUND ? queue->index->newest : 0,
                        .stamp = mark_live(queue, cursor).stamp + 1};
    put(&cursor->moved[!later_of(cursor->moved, cursor->salt)], mark, cursor->salt);
}

void mark_move_behind(const pq *queue, file_cursor *cursor, const pq_position *position)
{
    cursor_mark live = mark_live(queue, cursor);
    mark_step(queue, cursor, &live.position, live.note, live.stamp + 2);
    cursor_mark mark = {.position = *position, .stamp = live.stamp + 1};
    put(&cursor->moved[!later_of(cursor->moved, cursor->salt)], mark, cursor->salt);
}

void mark_save(const pq *queue, file_cursor *cursor)
{
    cursor_mark current = mark_current(cursor);
    int later = later_of(cursor->saved, cursor->salt);
    if (stamp_of(&cursor->saved[later], cursor->salt) == current.stamp)
        return;
    bool later_is_safe = cursor->saved[later].note <= queue->marks->watermark;
    put(&cursor->saved[later_is_safe ? !later : later], current, cursor->salt);
}

void mark_step(const pq *queue, file_cursor *cursor, const pq_position *position, uint64_t note,
               uint64_t stamp)
{
    uint64_t salt = live_salt(queue, cursor);
    put(&cursor->live[!later_of(cursor->live, salt)], (cursor_mark){*position, note, stamp, 0},
        salt);
}

void mark_recover(const pq *queue, file_cursor *cursor)
{
    for (int i = 0; i < 2; i++) {
        if (cursor->moved[i].note > queue->index->newest)
            cursor->moved[i] = (cursor_mark){0};
        if (cursor->saved[i].note > queue->index->newest)
            cursor->saved[i] = (cursor_mark){0};
    }
}
