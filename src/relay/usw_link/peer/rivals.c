/* Two sessions that want one hold, or one position. */
#include "relay/usw_link/peer/greeting.h"

#include "base/bytes.h"
#include "base/text.h"
#include "pq/gap_log.h"
#include "pq/inspect.h"
#include "product/gap.h"

static bool is_same_link(const served_peer *a, const served_peer *b)
{
    return !a->one_off && !b->one_off && a->purpose == b->purpose && !strcmp(a->name, b->name) &&
           load64(a->instance.bytes) && !memcmp(&a->instance, &b->instance, sizeof a->instance) &&
           identity_same_key(&a->call->who, &b->call->who);
}

static bool wants_same_cursor(const served_peer *a, const served_peer *b)
{
    return a->purpose == b->purpose && a->cursor_name && b->cursor_name &&
           !strcmp(a->cursor_name, b->cursor_name);
}

/* The hold passes what only this link selects, so while it is refused, evictions are its loss. */
static void log_loss_to_rival(const greeting *self, const served_peer *rival)
{
    const served_peer *one = self->one;
    pq *queue = self->state->self->queue;
    pq_stats stats;
    if (!strcmp(selector_text(one->products.selection), selector_text(rival->products.selection)) ||
        pq_stat(queue, &stats, NULL) != PQ_OK || !stats.has_evicted ||
        self->hello->position.seq + 1 >= stats.oldest_seq)
        return;
    pq_gap gap = {.reason = PQ_GAP_EVICTED};
    gap_identify(&gap, one->instance.bytes, self->hello->position.seq); /* one entry, as it grows */
    gap.to = stats.oldest_time;
    if (strlen(one->feeds) < sizeof gap.feeds)
        text_copy(gap.feeds, sizeof gap.feeds, one->feeds);
    pq_gap_log(queue, &gap, one->who, NULL);
}

pq_status greeting_displace(greeting *self)
{
    served_peer *one = self->one;
    for (served_peer *other = self->state->peers; other; other = other->next) {
        if (other->ended)
            continue;
        bool rival = wants_same_cursor(one, other), same = is_same_link(one, other);
        usw_ending *ending = &other->call->session->ending;
        if (rival && usw_call_is_lost(other->call))
            usw_end(ending, USW_BROKEN, "the connection was lost");
        else if (same &&
                 (rival || !strcmp(one->call->who.address.text, other->call->who.address.text)))
            usw_end(ending, USW_SUPERSEDED, "a newer session of the same link took its place");
        else if (rival) {
            log_loss_to_rival(self, other);
            return error_set(&self->error, PQ_INVALID,
                             "the name \"%s\" is in use by another link, from %s; give this one "
                             "its own with name=",
                             one->name, other->call->who.address.text);
        }
        if (ending->cause)
            usw_server_dismiss(self->state->server, other->call, self->now);
    }
    return PQ_OK;
}
