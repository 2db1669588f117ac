#include "relay/ldm_link/serve/guest.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "relay/common/log.h"
#include "relay/ldm_link/serve/calls.h"

#include <stdlib.h>

#define NAME_POLL (2 * MILLISECOND)

enum { CALLS_A_STEP = 16 };

guest *guest_new(int fd, const net_address *address, uint32_t ldm_feed)
{
    guest *one = must_alloc(1, sizeof *one);
    ldm_connection_open(&one->connection, fd);
    one->who.address = *address;
    one->ldm_feed = ldm_feed;
    return one;
}

void guest_free(guest *one)
{
    ldm_sender_free(one->sender);
    queue_source_close(one->from_queue);
    ldm_receiver_free(one->receiver);
    queue_sink_close(&one->into_queue);
    grant_close(&one->accepted);
    terms_close(&one->terms);
    ldm_connection_close(&one->connection);
    free(one->title);
    free(one->prefix);
    free(one->feeds);
    free(one->relay);
    free(one);
}

/* Its name goes into the origins of what it pushes, so it is looked up for all who may enter. */
static pq_status admit(ldm_host *host, guest *one, int64_t now, pq_error *error)
{
    admission verdict = access_judge(host->self->config, &host->names, &one->who, now);
    one->admitted = verdict == PEER_ADMITTED && access_find_name(&host->names, &one->who, now);
    one->due = now + NAME_POLL;
    if (verdict != PEER_REFUSED)
        return PQ_OK;
    ldm_connection_read(&one->connection, NULL); /* or the close would be a reset */
    ldm_connection_send(&one->connection, &(ldm_message){.kind = LDM_REPLY, .status = LDM_REFUSED},
                        NULL);
    return error_set(error, PQ_INVALID, "no ALLOW or ACCEPT line admits it");
}

static pq_status converse(ldm_host *host, guest *one, int64_t now, pq_error *error)
{
    pq_status status = PQ_OK;
    for (unsigned i = 0; i < CALLS_A_STEP && status == PQ_OK && !one->sender && !one->receiver; i++)
        if ((status = ldm_connection_next(&one->connection, &one->call, error)) == PQ_OK)
            status = calls_answer(host, one, error);
    one->due = status == PQ_AGAIN ? one->connection.heard + GUEST_PATIENCE : now;
    if (status == PQ_AGAIN && now >= one->due)
        return error_set(error, PQ_END, "it made no call");
    return status == PQ_AGAIN ? PQ_OK : status;
}

static pq_status feed(guest *one, int64_t now, pq_error *error)
{
    pq_status status = ldm_sender_step(one->sender, now, error);
    if (!one->report.row)
        return status;
    link_counters_update(&one->report, ldm_sender_figures(one->sender));
    usw_source *source = queue_source_interface(one->from_queue);
    if (!one->one_off)
        one->report.row->next_seq = source->position(source).seq + 1;
    return status;
}

static pq_status receive(guest *one, int64_t now, pq_error *error)
{
    pq_status status = ldm_receiver_step(one->receiver, now, error);
    link_counters_update(&one->report, &ldm_receiver_figures(one->receiver)->link);
    return status;
}

pq_status guest_step(ldm_host *host, guest *one, int64_t now, pq_error *error)
{
    pq_status status = one->admitted ? PQ_OK : admit(host, one, now, error);
    if (status == PQ_OK && one->admitted && !one->sender && !one->receiver)
        status = converse(host, one, now, error);
    if (status != PQ_OK)
        return status;
    return one->sender ? feed(one, now, error) : one->receiver ? receive(one, now, error) : PQ_OK;
}

void guest_poll_on(guest *one, poll_set *polled)
{
    int64_t others = polled->due;
    polled->due = one->sender || one->receiver ? USW_NEVER : one->due;
    one->first_fd = polled->count;
    if (one->sender)
        ldm_sender_poll_on(one->sender, polled);
    else if (one->receiver)
        ldm_receiver_poll_on(one->receiver, polled);
    else if (one->admitted)
        poll_set_add(polled, one->connection.fd, NULL);
    one->end_fd = polled->count;
    one->due = polled->due;
    poll_set_until(polled, others);
}

void guest_leave(guest *one, pq_status status, const pq_error *error)
{
    counter_row *row = one->report.row;
    if (one->prefix && status == PQ_END)
        log_info("%sdisconnected: %s", one->prefix, error->message);
    else if (one->prefix)
        log_warn("%sdown: %s", one->prefix, error->message);
    else if (status == PQ_INVALID)
        log_warn("refused %s at %s: %s", guest_name(one), one->who.address.text, error->message);
    if (!row)
        return;
    link_counters_down(&one->report);
    if (one->sender && !one->one_off)
        row->next_seq = ldm_sender_acknowledged(one->sender)->seq + 1;
    if (status != PQ_END) {
        row->failures++;
        row_set_error(row, "%s", error->message);
    } else if (one->one_off) {
        counters_drop(row);
    }
}

/* What it first asked for is tried again, so that a wider ALLOW line takes effect too. */
pq_status guest_review(ldm_host *host, guest *one, pq_error *error)
{
    const config *settings = host->self->config;
    ldm_terms now = {0};
    if (one->sender)
        terms_of_subscription(settings, &one->who, one->ldm_feed, &one->asked, &now, NULL);
    else if (one->receiver)
        terms_of_push(settings, &one->who, &one->asked, &now);
    else
        one->admitted = false;
    one->due = 0;
    bool same = !one->admitted ||
                (now.class.count && now.ldm_feed == one->terms.ldm_feed &&
                 !strcmp(one->sender ? selector_text(now.selection) : now.accepted,
                         one->sender ? selector_text(one->terms.selection) : one->terms.accepted));
    if (same && one->sender)
        ldm_sender_share_rate(one->sender, host_rate(host, now.line));
    terms_close(&now);
    return same ? PQ_OK : error_set(error, PQ_END, "what this link is granted has changed");
}
