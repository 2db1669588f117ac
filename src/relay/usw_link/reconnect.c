#include "relay/usw_link/reconnect.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "base/text.h"
#include "pq/inspect.h"
#include "relay/common/log.h"

static bool is_stopped(void *context)
{
    reconnecting_link *link = context;
    worker_request events = worker_check(link->self);
    link->reloaded |= events == WORKER_RELOAD;
    if (events == WORKER_RELOAD && link->pump)
        receipt_pump_reload(link->pump);
    if (link->while_down && link->cursor && !link->dial.session && events != WORKER_STOP)
        link->while_down(link);
    return events == WORKER_STOP;
}

static void describe_peer(reconnecting_link *link)
{
    const config_link *line = &link->self->line->link;
    text_copy(link->name, sizeof link->name, line->name);
    link->peer = (client_target){.where = line->peer,
                                 .key = line->key,
                                 .secret = link->self->config->secret,
                                 .name = link->name,
                                 .streams = line->streams,
                                 .compress = line->compress,
                                 .rate = line->rate,
                                 .timeout = line->timeout,
                                 .stopped = is_stopped,
                                 .context = link};
}

/* The same across restarts, so that a new session supersedes its own old one and no other. The
 * first half depends on the queue alone, so that an upstream can tell an edit from another queue.
 */
static usw_token instance_of(const worker *self)
{
    usw_token instance;
    const char *cursor = self->line->cursor;
    const uint8_t *queue = pq_id(self->queue);
    store64(instance.bytes, checksum_of(queue, QUEUE_ID_SIZE));
    store64(instance.bytes + 8, checksum_seeded(cursor, strlen(cursor), load64(queue + 8)));
    return instance;
}

static void note_failure(reconnecting_link *link, const pq_error *failure)
{
    link_counters_fail(&link->report, failure);
    /* Only a twin with a copy of this queue can have done that. Stop taking turns with it. */
    if (link->dial.cause == USW_SUPERSEDED)
        link->instance = usw_token_make();
}

static bool is_outage(pq_status status)
{
    return status == PQ_NOT_FOUND || status == PQ_INVALID;
}

pq_status reconnect_run(reconnecting_link *link, worker *self, row_kind kind,
                        reconnect_session *run, pq_error *error)
{
    *link = (reconnecting_link){.self = self,
                                .instance = instance_of(self),
                                .reloaded = true,
                                .while_down = link->while_down};
    describe_peer(link);
    link->dial = dial_start(&link->peer, link->while_down ? -1 : self->signal_fd);
    link->report.row = counters_claim(self->counters, kind, link->name,
                                      endpoint_show(&link->peer.where).text, true);
    pq_status status = queue_events_open(&link->events, self->queue, error);
    if (status == PQ_OK)
        status = receipt_pump_open(self, &link->pump, error);
    if (status == PQ_OK)
        status = pq_cursor_open(self->queue, config_cursor_kind(self->line), self->line->cursor,
                                &link->cursor, error);
    while (status == PQ_OK) {
        describe_peer(link);
        status = run(link, error);
        receipt_pump_detach(link->receipts);
        link->receipts = NULL;
        link_counters_down(&link->report);
        if (is_outage(status)) {
            note_failure(link, error);
            status = dial_back_off(&link->dial, error);
        }
    }
    pq_cursor_close(link->cursor);
    link->cursor = NULL;
    receipt_pump_close(link->pump);
    link->pump = NULL;
    queue_events_close(&link->events);
    return status == PQ_INTERRUPTED || is_stopped(link) ? PQ_OK : status;
}

usw_message reconnect_hello(reconnecting_link *link, usw_purpose purpose)
{
    usw_message hello = dial_hello(&link->dial, purpose);
    hello.instance = link->instance;
    hello.feeds = link->self->line->feeds;
    hello.pattern = link->self->line->pattern;
    return hello;
}

pq_status reconnect_call(reconnecting_link *link, usw_message *hello, pq_error *error)
{
    pq_status status = dial_call(&link->dial, hello, error);
    const char *name = status == PQ_OK ? link->dial.welcome->name : NULL;
    text_copy(link->peer_name, sizeof link->peer_name,
              name && *name ? name : link->peer.where.host);
    if (name)
        row_set_peer_name(link->report.row, name);
    return status;
}

void reconnect_attach(reconnecting_link *link, usw_session *session, bool held, link_scope scope)
{
    const config_line *line = link->self->line;
    held_link terms = {line->cursor, line->kind == CONFIG_SEND, link->dial.welcome->capabilities,
                       scope};
    if (held)
        link->receipts = receipt_pump_attach(link->pump, &terms, session);
    dial_attach(&link->dial, session);
    link_counters_start(&link->report, link->report.row, "", held);
    row_clear_error(link->report.row);
    log_info("connected to %s, %s", link->peer_name, held ? "held" : "not held");
}

pq_status reconnect_step(reconnecting_link *link, pq_error *error)
{
    pq_status status = queue_events_gather(&link->events, error);
    link->events.products = link->events.room = link->events.synced = false;
    if (receipt_pump_step(link->pump))
        usw_session_wake_by(link->dial.session, clock_steady());
    if (status == PQ_OK)
        status = dial_step(&link->dial, error);
    link_counters_update(&link->report, &link->dial.session->figures);
    return status;
}

pq_status reconnect_wait(reconnecting_link *link, poll_set *polled, pq_error *error)
{
    receipt_pump_poll_on(link->pump, polled);
    return dial_wait(&link->dial, polled, error);
}
