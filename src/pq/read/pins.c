#include "pq/read/pins.h"

#include "base/checksum.h"
#include "pq/index/free_space.h"
#include "pq/lock/futex.h"
#include "pq/lock/handles.h"

static void sweep_zombies(pq *queue)
{
    uint32_t *link = &queue->index->zombies;
    for (uint64_t steps = 0; *link; steps++) {
        uint32_t number = *link;
        slot *zombie = slot_at(queue, number);
        if (zombie->state != SLOT_ZOMBIE || !slot_is_sound(queue, zombie) ||
            steps > queue->limits.slots) {
            index_broken(queue);
            return;
        }
        if (pins_cover(queue, zombie->seq)) {
            link = &queue->chain[number];
            continue;
        }
        extent freed = slot_extent(zombie);
        *link = queue->chain[number];
        slot_give(queue, zombie);
        free_space_give(queue, freed);
        queue->index->zombie_bytes -= freed.length;
    }
}

void pins_survey(pq *queue)
{
    shared_state *shared = queue->shared;
    unsigned count = 0;
    for (uint32_t i = 0; i < MIN(shared->readers_used, READERS); i++) {
        uint64_t low = shared->readers[i].low;
        if (low)
            queue->pins[count++] = (pinned_range){low, shared->readers[i].high};
    }
    queue->turn.pin_count = count;
    if (!queue->index->zombies)
        return;
    uint64_t pins = checksum_of(queue->pins, count * sizeof *queue->pins);
    if (pins != shared->swept_pins) {
        change_begin(queue);
        sweep_zombies(queue);
        shared->swept_pins = pins;
    }
}

bool pins_cover(const pq *queue, uint64_t seq)
{
    for (unsigned i = 0; i < queue->turn.pin_count; i++)
        if (seq >= queue->pins[i].low && seq <= queue->pins[i].high)
            return true;
    return false;
}

void pins_add_zombie(pq *queue, slot *entry)
{
    slot zombie = *entry;
    uint32_t number = slot_number(queue, entry);
    if (zombie.state == SLOT_TRIMMED)
        zombie.size = 0;
    zombie.state = SLOT_ZOMBIE;
    slot_write(queue, entry, zombie);
    queue->chain[number] = queue->index->zombies;
    queue->index->zombies = number;
    queue->index->zombie_bytes += slot_extent(&zombie).length;
    queue->shared->swept_pins = 0;
}

int pins_complain(pq *queue, uint64_t seq)
{
    int pid = 0;
    bool news = false;
    for (uint32_t i = 0; i < MIN(queue->shared->readers_used, READERS); i++) {
        shared_reader *reader = &queue->shared->readers[i];
        uint64_t low = reader->low;
        if (low && low <= seq) {
            news |= !atomic_exchange(&reader->in_the_way, true);
            pid = handle_entry(queue, reader->owner)->pid;
        }
    }
    if (news)
        event_signal(queue, PQ_EVENT_PRODUCTS);
    return pid;
}
