/* A caller that subscribes: its selection, its hold, and where it starts. */
#include "relay/usw_link/peer/greeting.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/link/part_holds.h"

#include <stdlib.h>

/* An instance's halves stand for the queue and the link, so an edited line changes only one. */
static void note_holder(const serve_state *state, const served_peer *one)
{
    usw_token before = one->instance;
    pq_cursor_swap_holder(one->cursor, before.bytes);
    if (!load64(before.bytes) || load64(before.bytes) == load64(one->instance.bytes) ||
        load64(before.bytes + 8) == load64(one->instance.bytes + 8))
        return;
    char *text =
        must_format("another queue has taken the hold for %s, from %s; unless its queue "
                    "was replaced, two relays share that name, and each needs its own NAME",
                    one->name, one->call->who.address.text);
    log_warn("%s", text);
    row_set_error(state->self->row, "%s", text);
    free(text);
}

/* `moved`: its hold has taken up another part, so it starts there. */
static pq_status open_source(greeting *self, bool moved)
{
    served_peer *one = self->one;
    const usw_message *hello = self->hello;
    int64_t now = clock_wall();
    queue_source_setup setup = {.queue = self->state->self->queue,
                                .selection = one->products.selection,
                                .feeds = one->feeds,
                                .allowed = one->products.allowed,
                                .cursor = one->cursor,
                                .held = one->products.held,
                                .relay = one->relay,
                                .receiver = one->name,
                                .who = one->one_off ? NULL : one->who,
                                .until = one->one_off ? hello->until : 0,
                                .finite = one->one_off && (hello->options & USW_FINITE),
                                .owed_since = hello->waited ? MAX(now - hello->waited, 1) : 0,
                                .guest = true,
                                .rewind = hello->options & USW_REWIND};
    int64_t since = hello->ago ? MAX(now - hello->ago, 0) : hello->since;
    return queue_source_open(&setup, moved ? &(pq_position){0} : &hello->position,
                             moved ? INT64_MAX : since, &one->from_queue, &self->error);
}

pq_status greet_subscriber(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    const usw_message *hello = self->hello;
    pq *queue = self->state->self->queue;
    subscriber peer = peer_as_subscriber(self->state, one);
    const config_line *allow = subscriber_first_line(&peer);
    const config_line *held = subscriber_holding_line(&peer, NULL);
    if (!held && (hello->options & USW_NEED_HOLD))
        return error_set(&self->error, PQ_INVALID,
                         "hold=yes, but there is no hold: add hold-for=%s to the upstream's ALLOW "
                         "line",
                         one->name);
    one->cursor_name = held ? must_copy(one->name) : NULL;
    pq_status status =
        subscription_open(&peer, one->feeds, hello->pattern, &one->products, &self->error);
    if (status == PQ_OK && (hello->part || hello->parts))
        status =
            subscription_divide(&one->products, &peer, hello->part, hello->parts, &self->error);
    if (status == PQ_OK)
        status = greeting_displace(self);
    if (status == PQ_OK && held)
        status = pq_cursor_open(queue, PQ_CURSOR_SUBSCRIBER, one->name, &one->cursor, &self->error);
    bool moved = false;
    if (status == PQ_OK && held)
        status = part_holds_claim(queue, one->cursor, &held->hold, one->products.held, &moved,
                                  &self->error);
    if (status != PQ_OK || (status = open_source(self, moved)) != PQ_OK)
        return status;
    self->welcome.options = held ? USW_HELD : 0;
    self->welcome.parts = hello->parts;
    if (held)
        note_holder(self->state, one);
    if (!subscriber_holding_line(&peer, allow))
        self->welcome.feeds = allow->feeds;
    self->welcome.rate = timetable_rate(&allow->access.rate);
    *session = greeting_new_sender(self, queue_source_interface(one->from_queue));
    if (held)
        greeting_exchange_receipts(
            self, (link_scope){.selections = {one->products.held, one->products.allowed}},
            *session);
    return PQ_OK;
}
