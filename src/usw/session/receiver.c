#include "usw/session/receiver.h"

#include "base/alloc.h"
#include "base/text.h"
#include "usw/session/unpacker.h"

#include <stdio.h>
#include <stdlib.h>

#define CREDIT_BASE (8 * MIB)
#define CREDIT_A_STREAM (512 * KIB)
#define ROOM_POLL (100 * MILLISECOND)
#define ABSENT_POLL (10 * MILLISECOND)
#define LONG_WAIT (5 * SECOND)
/* A product under way has room reserved, which a sender must not sit on. */
#define PIECE_WITHIN MINUTE
#define RTT_MAX (10 * SECOND)

/* Credit in round trips at the present rate: enough to outpace TCP's slow start, and to keep all
 * streams busy while one of them recovers from a loss. */
enum { CREDIT_ROUND_TRIPS = 8 };

/* One step consumes this much at most, before it acknowledges and lets others have a turn. */
enum { STEP_BYTES = USW_BODY_MAX / 2, STEP_PARCELS = 64 };

typedef struct receiver {
    usw_session session;
    usw_receiver_policy policy;
    usw_standby standby;

    uint64_t consumed, highest; /* parcel numbers */
    uint64_t consumed_bytes, credit;
    pq_position position, durable;
    uint64_t turn;
    pq_position turn_position;

    uint64_t told_rate;
    double rate; /* of arrival, bytes a microsecond */
    int64_t sampled_at;
    uint64_t sampled_bytes;

    uint64_t beats;
    bool events;
    int64_t acknowledged_at, consumed_at, waiting_since;

    usw_unpacker unpacker;
    usw_parcel *parcels[USW_WINDOW_PARCELS];
    uint64_t arrived[USW_WINDOW_PARCELS];
} receiver;

static usw_parcel **slot_of(receiver *self, uint64_t number)
{
    return &self->parcels[number % USW_WINDOW_PARCELS];
}

static void sample_rate(receiver *self, int64_t now)
{
    const usw_figures *figures = &self->session.figures;
    int64_t elapsed = now - self->sampled_at;
    if (elapsed < MAX(figures->rtt, 20 * MILLISECOND))
        return;
    double rate = (double)(figures->delivered - self->sampled_bytes) / (double)elapsed;
    self->rate = MAX(rate, self->rate * 0.8);
    self->sampled_at = now;
    self->sampled_bytes = figures->delivered;
}

static void take_parcel(receiver *self, const usw_message *message, usw_frame *body, int64_t now)
{
    usw_session *session = &self->session;
    uint64_t number = message->number, size = body->size + message->description.size;
    if (number <= self->consumed ||
        (number - self->consumed <= USW_WINDOW_PARCELS && *slot_of(self, number)))
        return;
    if (number - self->consumed > USW_WINDOW_PARCELS ||
        session->figures.delivered + size > self->credit + USW_BODY_MAX + DESCRIPTION_MAX) {
        usw_end(&session->ending, USW_MALFORMED, "the sender went beyond its credit");
        return;
    }
    if (body->size > USW_BODY_MAX || message->turn > self->turn ||
        !position_is_set(&message->position)) {
        usw_end(&session->ending, USW_MALFORMED, "a parcel is too large, or has no place");
        return;
    }
    usw_parcel *parcel = must_alloc(1, sizeof *parcel + message->description.size);
    *parcel = (usw_parcel){.number = number,
                           .turn = message->turn,
                           .options = message->options,
                           .offset = message->offset,
                           .raw_size = message->raw_size,
                           .position = message->position,
                           .body = *body,
                           .description_size = message->description.size};
    if (parcel->description_size)
        memcpy(parcel->description, message->description.bytes, parcel->description_size);
    *body = (usw_frame){0};
    *slot_of(self, number) = parcel;
    self->highest = MAX(self->highest, number);
    self->events = true;
    session->figures.delivered += size;
    sample_rate(self, now);
}

static void take_beat(receiver *self, const usw_message *beat)
{
    usw_figures *figures = &self->session.figures;
    if (beat->number <= self->beats)
        return;
    self->beats = beat->number;
    figures->lag = (usw_lag){beat->lag_products, beat->lag_bytes, beat->lag_age};
    figures->wanted = (unsigned)MIN(beat->streams, USW_STREAMS_MAX);
    if (beat->text || figures->blocked)
        text_escape(figures->trouble, sizeof figures->trouble, beat->text ? beat->text : "");
    figures->blocked = beat->text;
}

static void take(usw_session *session, const usw_message *message, usw_frame *body, int64_t now)
{
    if (message->rtt)
        session->figures.rtt = MIN(message->rtt, RTT_MAX);
    if (message->type == USW_PARCEL)
        take_parcel((receiver *)session, message, body, now);
    else if (message->type == USW_BEAT)
        take_beat((receiver *)session, message);
}

/* Asks the sender to go back to the position, in the other mode. What is in flight is dropped. */
static void turn(receiver *self, bool standby, int64_t now)
{
    self->turn++;
    self->turn_position = self->position;
    self->session.figures.standby = self->unpacker.describe = standby;
    usw_standby_switch(&self->standby, standby, now);
    usw_unpacker_reset(&self->unpacker);
    self->events = true;
}

static void note_room(receiver *self, bool lacking, int64_t now)
{
    usw_figures *figures = &self->session.figures;
    if (lacking) {
        usw_session_wake_by(&self->session, now + ROOM_POLL);
        self->consumed_at = now; /* the wait is not the sender's */
    }
    if (!lacking || !self->waiting_since)
        self->waiting_since = lacking ? now : 0;
    if (figures->blocked)
        return;
    if (lacking && now - self->waiting_since >= LONG_WAIT)
        snprintf(figures->trouble, sizeof figures->trouble, "waiting for room: %.480s",
                 self->unpacker.error.message);
    else
        figures->trouble[0] = '\0';
}

/* False if the parcel must be tried again. */
static bool consume(receiver *self, const usw_parcel *parcel, int64_t now)
{
    if (parcel->turn != self->turn)
        return true;
    bool may_stand_by = self->policy.may_stand_by && position_is_set(&self->position);
    self->unpacker.may_yield = may_stand_by && self->policy.rivals;
    usw_unpacked result = usw_unpack(&self->unpacker, parcel, now);
    note_room(self, result == USW_NO_ROOM, now);
    switch (result) {
    case USW_UNPACKED:
        self->position = parcel->position;
        self->session.figures.finished = parcel->options & USW_LAST;
        if (may_stand_by && usw_standby_is_due(&self->standby))
            turn(self, true, now);
        return true;
    case USW_CONTESTED:
        turn(self, true, now);
        return true;
    case USW_ABSENT:
        if (usw_standby_absent(&self->standby, now)) {
            turn(self, false, now);
            return true;
        }
        usw_session_wake_by(&self->session, now + ABSENT_POLL);
        return false;
    default:
        return false;
    }
}

static void drop(usw_parcel **slot)
{
    if (*slot)
        usw_frame_release(&(*slot)->body);
    free(*slot);
    *slot = NULL;
}

static void consume_some(receiver *self, int64_t now)
{
    uint64_t stop = self->consumed_bytes + STEP_BYTES;
    for (unsigned i = 0; i < STEP_PARCELS && self->consumed_bytes < stop; i++) {
        usw_parcel **slot = slot_of(self, self->consumed + 1);
        if (!*slot || !consume(self, *slot, now))
            return;
        self->consumed++;
        self->consumed_at = now;
        self->consumed_bytes += (*slot)->body.size + (*slot)->description_size;
        self->events = true;
        drop(slot);
    }
}

static void ask_durable(receiver *self, int64_t now)
{
    usw_sink *sink = self->unpacker.sink;
    pq_position durable = self->durable;
    pq_error error;
    if (sink->durable && sink->durable(sink, now, &durable, &self->session.due, &error) != PQ_OK)
        usw_end(&self->session.ending, USW_FAILED, "%s", error.message);
    self->events |= memcmp(&durable, &self->durable, sizeof durable) != 0;
    self->durable = durable;
}

static uint64_t window_size(const receiver *self)
{
    const usw_figures *figures = &self->session.figures;
    uint64_t size = CREDIT_BASE + (figures->streams - 1) * CREDIT_A_STREAM +
                    (uint64_t)(self->rate * (double)(CREDIT_ROUND_TRIPS * figures->rtt));
    /* What is in flight when a link gives way is wasted, so beside rivals credit is earned. */
    if (self->policy.rivals && self->policy.may_stand_by && !self->standby.on)
        size = MIN(size, USW_CREDIT_FIRST + self->standby.fresh / 4);
    return MIN(size, self->policy.credit_max);
}

static void fill_ack(receiver *self, usw_message *ack)
{
    size_t count = 0;
    for (uint64_t number = self->consumed + 1; number <= self->highest; number++) {
        usw_parcel *parcel = *slot_of(self, number);
        if (parcel && !parcel->acknowledged) {
            parcel->acknowledged = true;
            self->arrived[count++] = number;
        }
    }
    self->credit = MAX(self->credit, self->consumed_bytes + window_size(self));
    ack->type = USW_ACK;
    ack->consumed = self->consumed;
    ack->credit = self->credit;
    ack->arrived = (usw_blob){self->arrived, count * sizeof self->arrived[0]};
    ack->durable = self->durable;
    ack->skip = self->unpacker.skip;
    ack->duplicates = self->session.figures.duplicates;
    ack->turn = self->turn;
    ack->position = self->turn_position;
    ack->options = self->unpacker.describe ? USW_DESCRIBE : 0;
    if (self->told_rate != self->session.rate)
        ack->rate = self->session.rate ? self->session.rate : UINT64_MAX;
    self->told_rate = self->session.rate;
}

static bool next(usw_session *session, int64_t now, usw_output *output)
{
    receiver *self = (receiver *)session;
    consume_some(self, now);
    if (self->unpacker.large == UNPACK_WRITING && now - self->consumed_at > PIECE_WITHIN)
        usw_end(&session->ending, USW_SILENT, "the sender stopped in the middle of a product");
    if (!session->ending.cause)
        ask_durable(self, now);
    int64_t heartbeat = self->acknowledged_at + usw_session_heartbeat(session);
    usw_session_wake_by(session, heartbeat);
    if (session->ending.cause || (!self->events && now < heartbeat))
        return false;
    fill_ack(self, &output->message);
    self->events = false;
    self->acknowledged_at = now;
    return true;
}

static void free_receiver(usw_session *session)
{
    receiver *self = (receiver *)session;
    for (uint64_t number = self->consumed + 1; number <= self->highest; number++)
        drop(slot_of(self, number));
    usw_unpacker_close(&self->unpacker);
    free(self);
}

static const usw_role receiving = {take, next, NULL, free_receiver};

usw_session *usw_receiver_new(const usw_receiver_setup *setup, int64_t now)
{
    const usw_message *hello = setup->hello;
    const usw_message *own = usw_caller_sends(hello) ? setup->welcome : hello;

    receiver *self = must_alloc(1, sizeof *self);
    self->session = usw_session_start(&receiving, hello, now);
    self->policy.credit_max = USW_CREDIT_MAX;
    self->standby = usw_standby_start(hello->session);
    self->credit = own->credit;
    self->told_rate = hello->rate;
    self->sampled_at = self->acknowledged_at = now;
    usw_unpacker *unpacker = &self->unpacker;
    unpacker->sink = setup->sink;
    unpacker->session = &self->session;
    unpacker->standby = &self->standby;
    unpacker->max_product = own->max_product ? own->max_product : UINT64_MAX;
    unpacker->describe = own->options & USW_DESCRIBE;
    return &self->session;
}

void usw_receiver_set_policy(usw_session *session, usw_receiver_policy policy)
{
    receiver *self = (receiver *)session;
    self->policy = policy;
    self->standby.rivals = policy.rivals;
}

bool usw_receiver_is_waiting(const usw_session *session)
{
    return ((const receiver *)session)->waiting_since;
}
