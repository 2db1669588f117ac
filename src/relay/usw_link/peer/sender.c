/* A caller that pushes products: what it may send, and the position that is kept for it. */
#include "relay/usw_link/peer/greeting.h"

#include "base/alloc.h"
#include "base/checksum.h"

#include <inttypes.h>
#include <stdlib.h>

#define ACCEPT_CURSOR "accept "

enum { ACCEPT_CURSORS_MAX = PQ_CURSORS / 2 };

/* Senders' cursors must leave room for those of the config. The one unused longest goes; its
 * sender then starts from what was last acknowledged. */
static void limit_accept_cursors(pq *queue)
{
    pq_cursor_state *cursors;
    size_t count, accepts = 0;
    if (pq_cursor_list(queue, &cursors, &count, NULL) != PQ_OK)
        return;
    const pq_cursor_state *stalest = NULL;
    for (const pq_cursor_state *cursor = cursors; cursor < cursors + count; cursor++) {
        if (cursor->kind != PQ_CURSOR_INBOUND ||
            strncmp(cursor->name, ACCEPT_CURSOR, strlen(ACCEPT_CURSOR)) != 0)
            continue;
        accepts++;
        if (!cursor->open && (!stalest || cursor->moved < stalest->moved))
            stalest = cursor;
    }
    if (stalest && accepts >= ACCEPT_CURSORS_MAX)
        pq_cursor_remove(queue, PQ_CURSOR_INBOUND, stalest->name, NULL);
    free(cursors);
}

static pq_status open_accept_cursor(greeting *self)
{
    served_peer *one = self->one;
    pq *queue = self->state->self->queue;
    const char *wanted = self->hello->pattern ? self->hello->pattern : "";
    uint64_t hash =
        checksum_seeded(one->feeds, strlen(one->feeds), checksum_of(wanted, strlen(wanted)));
    one->cursor_name = must_format(ACCEPT_CURSOR "%s %016" PRIx64, one->name, hash);
    pq_status status = greeting_displace(self);
    if (status != PQ_OK)
        return status;
    status = pq_cursor_open(queue, PQ_CURSOR_INBOUND, one->cursor_name, &one->cursor, &self->error);
    if (status != PQ_NOT_FOUND)
        return status;
    limit_accept_cursors(queue);
    status = pq_cursor_declare(queue, PQ_CURSOR_INBOUND, one->cursor_name, &(pq_hold){0}, 0,
                               &self->error);
    if (status != PQ_OK)
        return status;
    return pq_cursor_open(queue, PQ_CURSOR_INBOUND, one->cursor_name, &one->cursor, &self->error);
}

pq_status greet_sender(greeting *self, usw_session **session)
{
    served_peer *one = self->one;
    if (strlen(one->terms) >= USW_GRANT_MAX)
        return error_set(&self->error, PQ_INVALID, "the ACCEPT lines that apply are too long");
    pq_status status = grant_parse(one->terms, 0, &one->accepted, &self->error);
    if (status == PQ_OK)
        status = selector_add(&one->pushed, one->feeds, NULL, NULL, 0, &self->error);
    if (status == PQ_OK && !one->one_off)
        status = open_accept_cursor(self);
    if (status != PQ_OK)
        return status;
    one->into_queue = (queue_sink){.queue = self->state->self->queue,
                                   .cursor = one->cursor,
                                   .accepted = &one->accepted,
                                   .who = one->who,
                                   .advice = "give its SEND line a hold, or enlarge its queue",
                                   .held = self->hello->options & USW_HELD};
    const config *settings = self->state->self->config;
    if (one->one_off && config_has(settings, CONFIG_STORE))
        one->into_queue.restoring = restorer_new(one->into_queue.queue, settings);
    queue_sink_open(&one->into_queue, &self->welcome);
    self->welcome.grant = one->terms;
    *session = greeting_new_receiver(self, &one->into_queue.sink);
    if (one->into_queue.held && !one->one_off)
        greeting_exchange_receipts(
            self, (link_scope){.selections = {one->pushed}, .accepted = &one->accepted}, *session);
    return PQ_OK;
}
