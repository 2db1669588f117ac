#include "relay/link/subscription.h"

#include "base/alloc.h"
#include "product/pattern.h"

/* So that a hold has room to remember the part. */
enum { DIVIDED_REQUEST_MOST = PQ_CURSOR_SELECTION_MAX - 64 };

const config_line *subscriber_first_line(const subscriber *peer)
{
    return access_find(peer->settings, CONFIG_ALLOW, peer->who, peer->feeds, NULL);
}

const config_line *subscriber_holding_line(const subscriber *peer, const config_line *after)
{
    if (!peer->name)
        return NULL;
    do
        after = access_find(peer->settings, CONFIG_ALLOW, peer->who, peer->feeds, after);
    while (after && !access_holds_for(after, peer->name));
    return after;
}

/* The first line, and those of the hold that admit `who` (NULL: all of them). */
static pq_status select_lines(const subscriber *peer, const peer_identity *who,
                              selector **selection, pq_error *error)
{
    const config_line *first = subscriber_first_line(peer);
    const config_line *holding = subscriber_holding_line(peer, NULL);
    pq_status status = PQ_OK;
    if (first != holding)
        status = selector_widen(selection, first->feeds, first->pattern, first->access.not_pattern,
                                error);
    if (status == PQ_OK && holding)
        status = access_select_held(peer->settings, peer->name, who, selection, error);
    return status;
}

char *subscriber_terms(const subscriber *peer)
{
    selector *allowed = NULL, *held = NULL;
    select_lines(peer, peer->who, &allowed, NULL);
    if (subscriber_holding_line(peer, NULL))
        access_select_held(peer->settings, peer->name, NULL, &held, NULL);
    char *terms = must_format("%s\n%s", selector_text(allowed), selector_text(held));
    selector_free(allowed);
    selector_free(held);
    return terms;
}

pq_status subscription_open(const subscriber *peer, const char *feeds, const char *wanted,
                            subscription *made, pq_error *error)
{
    *made = (subscription){0};
    const config_line *holding = subscriber_holding_line(peer, NULL);
    pq_status status = select_lines(peer, NULL, &made->selection, error);
    if (status == PQ_OK && holding)
        status = select_lines(peer, peer->who, &made->allowed, error);
    if (!strcmp(selector_text(made->allowed), selector_text(made->selection))) {
        selector_free(made->allowed);
        made->allowed = NULL;
    }
    if (status == PQ_OK)
        status = selector_add(&made->selection, feeds, wanted, NULL, PATTERN_UNTRUSTED, error);
    if (status != PQ_OK || !holding)
        return status;
    if (holding == subscriber_first_line(peer)) {
        made->held = made->selection;
        return PQ_OK;
    }
    status = access_select_held(peer->settings, peer->name, NULL, &made->held, error);
    if (status == PQ_OK)
        status = selector_add(&made->held, feeds, wanted, NULL, PATTERN_UNTRUSTED, error);
    return status;
}

pq_status subscription_divide(subscription *self, const subscriber *peer, uint64_t number,
                              uint64_t of, pq_error *error)
{
    feed_part share;
    pq_status status = part_make(number, of, &share, error);
    if (status != PQ_OK)
        return status;
    if (strlen(selector_text_after_first(self->selection)) > DIVIDED_REQUEST_MOST)
        return error_set(error, PQ_INVALID, "with part=, the feeds and pattern are too long");
    for (size_t i = 0; i < peer->settings->line_count && share.of > 1; i++) {
        const config_line *line = &peer->settings->lines[i];
        if (line->kind == CONFIG_WATCH && line->watch.marker &&
            feed_sets_overlap(&line->feed_set, peer->feeds))
            return error_set(error, PQ_INVALID,
                             "%s has sets, which part= would divide among relays; request that "
                             "feed whole",
                             line->feeds);
    }
    status = selector_divide(self->selection, share, error);
    if (status == PQ_OK && self->held && self->held != self->selection)
        status = selector_divide(self->held, share, error);
    return status;
}

void subscription_close(subscription *self)
{
    if (self->held != self->selection)
        selector_free(self->held);
    selector_free(self->selection);
    selector_free(self->allowed);
}
