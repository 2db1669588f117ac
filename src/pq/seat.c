#include "pq/seat.h"

#include "base/clock.h"
#include "base/error.h"

#include <fcntl.h>
#include <unistd.h>

enum { GATE_BYTE = 0, FIRST_SEAT_BYTE = 1, OCCUPANT_LIMIT = 1 << 21 };

static bool set_byte(int fd, off_t byte, short type)
{
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

/* When in doubt, they are: nothing is taken from a handle that may be alive. */
static bool bytes_locked(int fd, off_t first, off_t count)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = first, .l_len = count};
    return fcntl(fd, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

bool gate_try(int fd)
{
    return set_byte(fd, GATE_BYTE, F_WRLCK);
}

void gate_leave(int fd)
{
    set_byte(fd, GATE_BYTE, F_UNLCK);
}

bool seats_taken(int fd)
{
    return bytes_locked(fd, FIRST_SEAT_BYTE, SEATS);
}

shared_seat *seat_of(const pq *queue, token who)
{
    return &queue->shared->seats[who % SEATS];
}

static void sit(pq *queue, uint32_t number)
{
    shared_state *shared = queue->shared;
    shared_seat *seat = &shared->seats[number];
    if (seat->occupant && seat->drafts)
        shared->orphans = true;
    seat->pid = getpid();
    seat->drafts = seat->has_inserted = 0;
    shared->occupants = shared->occupants % (OCCUPANT_LIMIT - 1) + 1;
    shared->seats_used = MAX(shared->seats_used, number + 1);
    seat->occupant = queue->self = shared->occupants * SEATS + number;
}

pq_status seat_take(pq *queue, pq_error *error)
{
    for (int vacant_only = 1; vacant_only >= 0; vacant_only--) {
        for (uint32_t number = 0; number < SEATS; number++) {
            if ((!vacant_only || !queue->shared->seats[number].occupant) &&
                set_byte(queue->fd, FIRST_SEAT_BYTE + number, F_WRLCK)) {
                sit(queue, number);
                return PQ_OK;
            }
        }
    }
    return error_set(error, PQ_BUSY, "the queue %s is open %d times, which is the most it allows",
                     queue->path, SEATS);
}

static bool vacate(const pq *queue, token who)
{
    shared_seat *seat = seat_of(queue, who);
    bool had_drafts = seat->drafts;
    if (!atomic_compare_exchange_strong(&seat->occupant, &who, 0))
        return false;
    if (had_drafts)
        queue->shared->orphans = true;
    return true;
}

void seat_leave(pq *queue)
{
    vacate(queue, queue->self);
    set_byte(queue->fd, FIRST_SEAT_BYTE + queue->self % SEATS, F_UNLCK);
    queue->self = 0;
}

bool token_is_seated(const pq *queue, token who)
{
    return who && seat_of(queue, who)->occupant == who;
}

bool token_lives(const pq *queue, token who)
{
    return who == queue->self || (token_is_seated(queue, who) &&
                                  bytes_locked(queue->fd, FIRST_SEAT_BYTE + who % SEATS, 1));
}

bool seats_reap(pq *queue)
{
    shared_state *shared = queue->shared;
    bool found = false;
    shared->reaped_at = clock_steady();
    for (uint32_t i = 0; i < MIN(shared->seats_used, SEATS); i++) {
        token who = shared->seats[i].occupant;
        if (who && !token_lives(queue, who) && vacate(queue, who))
            found = true;
    }
    for (uint32_t i = 0; i < MIN(shared->readers_used, READERS); i++) {
        token who = shared->readers[i].owner;
        if (who && !token_is_seated(queue, who)) {
            shared->readers[i].low = 0;
            shared->readers[i].owner = 0;
            found = true;
        }
    }
    return found || shared->orphans;
}
