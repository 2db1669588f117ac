#include "relay/client/ldm/push.h"

#include "relay/client/ldm/call.h"
#include "relay/link/ldm/class.h"

pq_status ldm_push_open(ldm_push *push, link_dial *dial, uint32_t feeds, pq_error *error)
{
    *push = (ldm_push){.dial = dial};
    ldm_class offer = {.to = LDM_TIME_END, .count = 1, .specs = {{feeds, ".*"}}};
    ldm_message message = {.version = 6, .procedure = LDM_HIYA, .class = &offer};
    pq_status status = ldm_dial(dial, &push->connection, error);
    if (status == PQ_OK)
        status = ldm_ask(dial, &push->connection, &message, error);
    if (status != PQ_OK)
        return status;
    push->max_hereis = message.number;
    if (message.code == LDM_OK)
        return PQ_OK;
    if (message.code != LDM_RECLASS || !message.class->count)
        return error_set(error, PQ_INVALID, "refused: no ACCEPT line there admits %s",
                         feed_show_mask(feeds).text);
    status = ldm_class_select(message.class, 0, &push->accepted, error);
    if (status != PQ_OK)
        error_prefix(error, "its ACCEPT lines cannot be used");
    return status;
}

void ldm_push_close(ldm_push *push)
{
    ldm_sender_free(push->sender);
    selector_free(push->accepted);
    ldm_connection_close(&push->connection);
    dial_hang_up(push->dial);
}

void ldm_push_attach(ldm_push *push, usw_source *source, ldm_drops drops, uint32_t ldm_feed,
                     ldm_snag *snag)
{
    push->dial->connected = clock_steady();
    push->sender = ldm_sender_new(&(ldm_sender_setup){.connection = &push->connection,
                                                      .source = source,
                                                      .screen = {.drops = drops,
                                                                 .ldm_feed = ldm_feed,
                                                                 .accepted = push->accepted,
                                                                 .to = LDM_TIME_END,
                                                                 .window = LDM_USUAL_WINDOW},
                                                      .version = 6,
                                                      .max_hereis = push->max_hereis,
                                                      .timeout = ldm_timeout_of(push->dial->peer),
                                                      .pacer = &push->pacer,
                                                      .snag = snag});
}

pq_status ldm_push_step(ldm_push *push, pq_error *error)
{
    push->pacer.rate = timetable_rate(&push->dial->peer->rate);
    pq_status status = ldm_sender_step(push->sender, clock_steady(), error);
    return status == PQ_END ? error->status = PQ_NOT_FOUND : status;
}

pq_status ldm_push_wait(ldm_push *push, poll_set *also, pq_error *error)
{
    poll_set own, *polled = also ? also : &own;
    if (!also)
        poll_set_start(polled, USW_NEVER);
    ldm_sender_poll_on(push->sender, polled);
    return dial_wait(push->dial, polled, error);
}

pq_status ldm_push_follow(ldm_push *push, queue_source *from, queue_events *events, pq_error *error)
{
    poll_set polled;
    poll_set_start(&polled, USW_NEVER);
    queue_events_poll_on(events, true, false, &polled);
    queue_source_poll_on(from, &polled);
    pq_status status = ldm_push_wait(push, &polled, error);
    if (status == PQ_OK)
        status = queue_events_gather(events, error);
    events->products = events->room = false;
    if (status == PQ_OK)
        status = queue_source_let_go(from, clock_steady(), error);
    return status == PQ_OK ? ldm_push_step(push, error) : status;
}
