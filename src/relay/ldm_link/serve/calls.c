#include "relay/ldm_link/serve/calls.h"

#include "base/alloc.h"
#include "pq/inspect.h"
#include "relay/common/log.h"
#include "relay/ldm_link/serve/feed.h"
#include "relay/link/ldm/class.h"

#include <stdlib.h>

enum { TWINS_MAX = 256 };

static bool is_fed(const ldm_host *host, uint32_t feed_id)
{
    const guest *other = host->guests;
    while (other && !(other->sender && other->feed_id == feed_id))
        other = other->next;
    return other;
}

static void refuse(const guest *one, const char *keyword, ldm_message *reply)
{
    uint32_t feeds = 0;
    for (unsigned i = 0; i < one->call.class->count; i++)
        feeds |= one->call.class->specs[i].feeds;
    log_warn("refused %s at %s: no %s line grants it %s", guest_name(one), one->who.address.text,
             keyword, feed_show_mask(feeds).text);
    reply->status = LDM_REFUSED;
}

/* An LDM has no name for a link, and makes one for each REQUEST. So it goes by what it carries. */
static char *link_name(const guest *one, row_kind kind)
{
    const char *wanted = one->terms.class.specs[0].pattern;
    bool narrow = kind == ROW_LINK_OUT && strcmp(wanted, ".*") != 0;
    return must_format("%s %s%s%s", guest_name(one), feed_show_mask(one->terms.feeds).text,
                       narrow ? " " : "", narrow ? wanted : "");
}

static counter_row *claim_row(const ldm_host *host, const guest *one, row_kind kind,
                              const char *name)
{
    const char *address = one->who.address.text;
    counter_row *row = counters_claim(host->self->counters, kind, name, address, false);
    for (unsigned twin = 2; row->state != ROW_DOWN && twin <= TWINS_MAX; twin++) {
        char *peer = must_format("%s (%u)", address, twin);
        row = counters_claim(host->self->counters, kind, name, peer, false);
        free(peer);
    }
    return row;
}

static void announce(const ldm_host *host, guest *one, row_kind kind, const char *doing)
{
    char *name = link_name(one, kind);
    one->title = must_format("%s %s", kind == ROW_LINK_OUT ? "subscriber" : "sender", name);
    one->prefix = must_format("%s at %s: ", one->title, one->who.address.text);
    one->feeds = must_copy(ldm_feeds_text(one->terms.feeds, one->terms.ldm_feed).text);
    log_info("%sconnected, %s", one->prefix, doing);
    if (one->call.procedure != LDM_NOTIFYME) {
        link_counters_start(&one->report, claim_row(host, one, kind, name), one->prefix, false);
        row_clear_error(one->report.row);
    }
    free(name);
}

static pq_status start_feed(ldm_host *host, guest *one, pq_error *error)
{
    const ldm_message *call = &one->call;
    bool notices = call->procedure == LDM_NOTIFYME;
    /* Here max_hereis is only a switch. */
    uint32_t max_hereis = call->number > INT32_MAX ? LDM_PRIMARY : LDM_ALTERNATE;
    one->one_off =
        notices || call->version != 6 || ldm_pattern_is_a_commands(call->class->specs[0].pattern);
    one->feed_id = ++host->last_feed_id;
    announce(host, one, ROW_LINK_OUT,
             notices        ? "for notices"
             : one->one_off ? "for products"
             : max_hereis   ? "as primary"
                            : "as alternate");
    ldm_sender_setup setup = {.connection = &one->connection,
                              .version = call->version,
                              .max_hereis = max_hereis,
                              .notices = notices,
                              .turned = true,
                              .timeout = GUEST_PATIENCE,
                              .pacer = host_rate(host, one->terms.line)};
    pq_status status = feed_open(host->self, one, call->class, &setup, error);
    if (status == PQ_OK)
        one->sender = ldm_sender_new(&setup);
    return status;
}

static pq_status subscribe(ldm_host *host, guest *one, ldm_message *reply, pq_error *error)
{
    if (!one->reclassed)
        one->asked = *one->call.class;
    if (terms_of_subscription(host->self->config, &one->who, one->ldm_feed, one->call.class,
                              &one->terms, error) != PQ_OK) {
        log_warn("refused %s at %s: %s", guest_name(one), one->who.address.text, error->message);
        reply->code = LDM_BADPATTERN;
    } else if (!one->terms.class.count) {
        refuse(one, "ALLOW", reply);
    } else if (!one->terms.as_asked) {
        reply->code = LDM_RECLASS;
        one->reclassed = true;
    } else {
        pq_status status = start_feed(host, one, error);
        reply->number = one->feed_id;
        return status;
    }
    return PQ_OK;
}

static pq_status take_push(ldm_host *host, guest *one, ldm_message *reply, pq_error *error)
{
    pq *queue = host->self->queue;
    one->asked = *one->call.class;
    terms_of_push(host->self->config, &one->who, &one->asked, &one->terms);
    if (!one->terms.class.count) {
        refuse(one, "ACCEPT", reply);
        return PQ_OK;
    }
    pq_status status = grant_parse(one->terms.accepted, 0, &one->accepted, error);
    if (status != PQ_OK)
        return status;
    reply->code = one->terms.as_asked ? LDM_OK : LDM_RECLASS;
    reply->number = LDM_PRIMARY;
    announce(host, one, ROW_LINK_IN, "to push");
    one->into_queue = (queue_sink){.queue = queue, .who = one->title, .held = true};
    queue_sink_open(&one->into_queue, &(usw_message){0});
    one->receiver = ldm_receiver_new(&(ldm_receiver_setup){.connection = &one->connection,
                                                           .sink = &one->into_queue.sink,
                                                           .sender = guest_name(one),
                                                           .feeds = one->feeds,
                                                           .accepted = &one->accepted,
                                                           .spool = pq_path(queue),
                                                           .spilled = &host->spilled,
                                                           .size_max = pq_limits_of(queue).size,
                                                           .timeout = GUEST_PATIENCE});
    return PQ_OK;
}

static pq_status decide(ldm_host *host, guest *one, ldm_message *reply, pq_error *error)
{
    terms_close(&one->terms);
    reply->class = &one->terms.class;
    switch (one->call.procedure) {
    case LDM_NULLPROC:
        return PQ_OK;
    case LDM_IS_ALIVE:
        reply->code = is_fed(host, one->call.number);
        return PQ_OK;
    case LDM_FEEDME:
    case LDM_NOTIFYME:
        return subscribe(host, one, reply, error);
    case LDM_HIYA:
        if (one->call.version == 6)
            return take_push(host, one, reply, error);
        reply->status = LDM_NO_PROCEDURE;
        return PQ_OK;
    default:
        return error_set(error, PQ_INVALID, "it sent a product before HIYA");
    }
}

pq_status calls_answer(ldm_host *host, guest *one, pq_error *error)
{
    const ldm_message *call = &one->call;
    if (call->kind != LDM_CALL)
        return error_set(error, PQ_INVALID, "it sent a reply where a call was due");
    ldm_message reply = ldm_reply_to(call);
    reply.status = call->status;
    pq_status status = call->status == LDM_SUCCESS ? decide(host, one, &reply, error) : PQ_OK;
    if (status != PQ_OK) {
        reply.status = LDM_SYSTEM_ERROR;
        ldm_connection_send(&one->connection, &reply, NULL);
        return status;
    }
    status = ldm_connection_send(&one->connection, &reply, error);
    bool last = call->procedure == LDM_IS_ALIVE ||
                (call->procedure == LDM_HIYA && reply.status == LDM_REFUSED);
    return status == PQ_OK && last ? error_set(error, PQ_END, "it has had its answer") : status;
}
