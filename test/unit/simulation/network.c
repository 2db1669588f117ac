#include "world.h"

#include "base/alloc.h"

#include <stdlib.h>

struct packet {
    packet *next;
    int64_t arrival;
    usw_send_buffer *lent; /* returned only on arrival, the latest that a transport could */
    size_t head_size, body_size;
    uint8_t bytes[];
};

static void post(channel *self, const usw_output *output, usw_send_buffer *lent, const weather *sky,
                 dice *luck, int64_t now)
{
    static uint8_t head[USW_HEAD_MAX];
    size_t head_size = usw_encode(&output->message, head);
    size_t body_size = output->body ? output->body->size : 0;
    packet *sent = must_resize(NULL, sizeof *sent + head_size + body_size, 1);
    int64_t arrival = now + sky->delay + (int64_t)roll(luck, (uint64_t)sky->jitter + 1);
    *sent = (packet){NULL, arrival, lent, head_size, body_size};
    memcpy(sent->bytes, head, head_size);
    if (body_size)
        memcpy(sent->bytes + head_size, output->body->bytes, body_size);
    if (chance(luck, sky->damage))
        sent->bytes[roll(luck, head_size + body_size)] ^= (uint8_t)(1 << roll(luck, 8));

    packet **link = &self->first;
    while (*link && (*link)->arrival <= arrival)
        link = &(*link)->next;
    sent->next = *link;
    *link = sent;
}

void channel_send(channel *self, const usw_output *output, const weather *sky, dice *luck,
                  int64_t now)
{
    self->body_bytes += output->body ? output->body->size : 0;
    if (chance(luck, sky->duplication))
        post(self, output, NULL, sky, luck, now);
    if (!chance(luck, sky->loss))
        post(self, output, output->body, sky, luck, now);
    else if (output->body)
        usw_send_buffer_return(output->body);
}

static packet *pop(channel *self)
{
    packet *first = self->first;
    self->first = first->next;
    if (first->lent)
        usw_send_buffer_return(first->lent);
    return first;
}

int64_t channel_deliver(channel *self, usw_session *to, int64_t now)
{
    while (self->first && self->first->arrival <= now) {
        packet *arrived = pop(self);
        /* The head is needed for the whole call, and the body perhaps for longer. */
        static uint8_t head[USW_HEAD_MAX];
        memcpy(head, arrived->bytes, arrived->head_size);
        usw_frame body = {arrived->bytes + arrived->head_size, arrived->body_size, free, arrived};
        usw_message message;
        if (usw_decode(head, arrived->head_size, &message, NULL) == PQ_OK) {
            usw_session_take(to, &message, body, now);
        } else {
            usw_end(&to->ending, USW_MALFORMED, "damaged");
            usw_frame_release(&body);
        }
    }
    return self->first ? self->first->arrival : USW_NEVER;
}

void channel_clear(channel *self)
{
    while (self->first)
        free(pop(self));
}
