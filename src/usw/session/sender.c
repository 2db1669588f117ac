#include "usw/session/sender.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "usw/session/flow/stream_count.h"
#include "usw/session/flow/window.h"
#include "usw/session/packer.h"

#include <stdlib.h>

#define NEWS_EVERY (200 * MILLISECOND)
#define LAG_EVERY SECOND
#define LOAN_POLL (10 * MILLISECOND)
/* How often a parcel is sent only to move the position. A hold may be making a source wait. */
#define MOVE_EVERY (100 * MILLISECOND)
#define HELD_MOVE_EVERY (2 * MILLISECOND)
/* The transport may take a moment to return what the receiver already has. */
#define LOAN_SLACK (8 * MIB)

typedef struct sender {
    usw_session session;
    usw_source *source;
    usw_packer packer;
    usw_send_buffers buffers;
    usw_stream_count stream_count;
    usw_pacer own_rate;
    usw_allowance allowances[2]; /* of its own rate, and of the shared one */
    bool held, waiting, path_bound, is_caller, busy;
    int64_t distance;

    uint64_t turn, asked_turn;
    pq_position asked_position;
    bool asked_describe;

    pq_position told, durable; /* in the last parcel; in the last acknowledgement */
    uint64_t told_options;
    int64_t told_at;
    /* A recent parcel and its position, from which lag is counted once it has been consumed. */
    uint64_t mark_number;
    pq_position mark, consumed;

    uint64_t beats;
    int64_t beat_at, round_at;
    unsigned round_left; /* streams that have yet to carry this round of heartbeats */
    bool events;

    usw_window window;
} sender;

static void fail(sender *self, const pq_error *error)
{
    usw_end(&self->session.ending, USW_FAILED, "%s", error->message);
}

static void note_consumed(sender *self)
{
    if (self->window.consumed == self->window.sent) {
        self->consumed = self->told;
        self->session.figures.finished = self->told_options & USW_LAST;
    } else if (self->window.consumed >= self->mark_number) {
        self->consumed = self->mark;
    } else {
        return;
    }
    self->mark = self->told;
    self->mark_number = self->window.sent;
}

static void take(usw_session *session, const usw_message *ack, usw_frame *body, int64_t now)
{
    (void)body;
    sender *self = (sender *)session;
    if (ack->type != USW_ACK)
        return;
    uint64_t consumed = self->window.consumed;
    if (!usw_window_acknowledge(&self->window, ack, now) ||
        (ack->turn && (!self->source->seek || !position_is_set(&ack->position)))) {
        usw_end(&session->ending, USW_MALFORMED, "an acknowledgement fits nothing that was sent");
        return;
    }
    session->figures.rtt = self->window.rtt;
    session->figures.delivered = self->window.delivered;
    session->figures.duplicates = MAX(session->figures.duplicates, ack->duplicates);
    self->events |= self->window.consumed != consumed;
    note_consumed(self);

    if (ack->rate && !self->is_caller)
        session->rate = ack->rate == UINT64_MAX ? 0 : ack->rate;
    if (ack->skip && ack->skip == self->packer.first_piece)
        usw_packer_skip(&self->packer);
    if (ack->turn > self->asked_turn) {
        self->asked_turn = ack->turn;
        self->asked_position = ack->position;
        self->asked_describe = ack->options & USW_DESCRIBE;
    }
    pq_error error;
    if (self->source->acknowledge && position_is_set(&ack->durable) &&
        memcmp(&ack->durable, &self->durable, sizeof self->durable) != 0) {
        self->durable = ack->durable;
        if (self->source->acknowledge(self->source, &ack->durable, &error) != PQ_OK)
            fail(self, &error);
    }
}

static bool drained(usw_session *session)
{
    sender *self = (sender *)session;
    uint64_t oldest = self->buffers.oldest_seq;
    usw_send_buffers_collect(&self->buffers);
    if (self->buffers.oldest_seq != oldest && self->source->keep)
        self->source->keep(self->source, self->buffers.oldest_seq);
    return !self->buffers.first;
}

/* Goes back, in another mode, if the receiver asked. False while that must wait for send buffers.
 */
static bool make_turn(sender *self)
{
    if (self->turn == self->asked_turn)
        return true;
    if (self->buffers.oldest_seq)
        return false;
    self->turn = self->asked_turn;
    self->session.figures.standby = self->packer.describe = self->asked_describe;
    usw_packer_reset(&self->packer);
    pq_error error;
    if (self->source->seek(self->source, &self->asked_position, &error) != PQ_OK)
        fail(self, &error);
    return !self->session.ending.cause;
}

static bool has_too_much_on_loan(const sender *self)
{
    uint64_t outstanding = self->window.sent_bytes - self->window.delivered;
    return usw_send_buffers_over_budget(&self->buffers) ||
           self->buffers.bytes > outstanding + LOAN_SLACK;
}

/* The stream for a parcel; or -1 if none may go now. */
static int clear_to_send(sender *self, int64_t now)
{
    usw_session *session = &self->session;
    int64_t ready = MAX(self->allowances[0].ready, self->allowances[1].ready);
    if (!make_turn(self) || has_too_much_on_loan(self))
        ready = MAX(ready, now + LOAN_POLL);
    if (ready > now) {
        usw_session_wake_by(session, ready);
        return -1;
    }
    if (self->told_options & USW_LAST)
        return -1;
    if (!usw_window_has_credit(&self->window)) {
        self->path_bound = usw_window_awaits_path(&self->window);
        return -1;
    }
    int stream =
        usw_window_choose(&self->window, MIN(self->stream_count.streams, session->figures.streams));
    self->path_bound = stream < 0;
    return stream;
}

static uint64_t options_after(const sender *self)
{
    if (self->packer.found == USW_FOUND_END)
        return USW_CAUGHT_UP | USW_LAST;
    bool caught_up = self->packer.found == USW_FOUND_NOTHING && !self->session.figures.blocked;
    return caught_up ? USW_CAUGHT_UP : 0;
}

/* Whether a parcel with nothing in it has something to tell. */
static bool must_tell(sender *self, const usw_message *parcel, int64_t now)
{
    if (parcel->options & USW_LAST)
        return true;
    bool same = !memcmp(&parcel->position, &self->told, sizeof self->told) &&
                !(parcel->options & ~self->told_options);
    if (same || self->packer.first_piece)
        return false;
    int64_t time = self->told_at + (self->held ? HELD_MOVE_EVERY : MOVE_EVERY);
    usw_session_wake_by(&self->session, time);
    return now >= time;
}

static void dispatch(sender *self, unsigned stream, int64_t now, usw_output *output)
{
    usw_message *parcel = &output->message;
    size_t size = parcel->description.size + (output->body ? output->body->size : 0);
    output->stream = stream;
    parcel->type = USW_PARCEL;
    parcel->number = usw_window_send(&self->window, stream, size, now);
    parcel->turn = self->turn;
    parcel->rtt = self->window.rtt;
    for (size_t i = 0; i < COUNT_OF(self->allowances); i++)
        usw_allowance_spend(&self->allowances[i], size, now);
    self->told = parcel->position;
    self->told_options = parcel->options;
    self->told_at = now;
}

static bool next_parcel(sender *self, int64_t now, usw_output *output)
{
    usw_message *parcel = &output->message;
    /* The first is empty: it times the path, and gives a new receiver a position to keep. */
    if (!self->window.sent) {
        parcel->position = self->consumed;
        dispatch(self, 0, now, output);
        return true;
    }
    int stream = clear_to_send(self, now);
    if (stream < 0)
        return false;
    size_t capacity = usw_window_parcel_size(&self->window, (unsigned)stream);
    for (size_t i = 0; i < COUNT_OF(self->allowances); i++)
        capacity = MIN(capacity, usw_allowance_quantum(&self->allowances[i]));

    bool was_blocked = self->session.figures.blocked;
    bool filled = usw_pack(&self->packer, self->window.sent + 1, capacity, output);
    self->events |= was_blocked != self->session.figures.blocked;
    self->waiting = self->packer.found == USW_FOUND_NOTHING;
    if (self->packer.found == USW_FOUND_NOT_YET)
        usw_session_wake_by(&self->session, self->source->resting ? now + MILLISECOND : now);
    parcel->options |= options_after(self);
    parcel->position = self->source->position(self->source);
    if (!filled && (self->session.ending.cause || !must_tell(self, parcel, now)))
        return false;
    dispatch(self, (unsigned)stream, now, output);
    return true;
}

static void fill_beat(sender *self, int64_t now, usw_output *output)
{
    usw_figures *figures = &self->session.figures;
    if (self->source->lag && !output->stream)
        figures->lag = self->source->lag(self->source, &self->consumed);
    usw_message *beat = &output->message;
    beat->type = USW_BEAT;
    beat->number = ++self->beats;
    beat->rtt = self->window.rtt;
    beat->streams = figures->wanted = self->stream_count.streams;
    beat->lag_products = figures->lag.products;
    beat->lag_bytes = figures->lag.bytes;
    beat->lag_age = figures->lag.age;
    beat->text = figures->blocked ? figures->trouble : NULL;
    self->beat_at = now;
    self->events = false;
}

/* News goes on the first stream. Heartbeats go on all, so that none is dropped for being idle. */
static bool next_beat(sender *self, int64_t now, usw_output *output)
{
    usw_session *session = &self->session;
    int64_t round = self->round_at + usw_session_heartbeat(session), single = USW_NEVER;
    if (!self->beats || session->figures.wanted != self->stream_count.streams)
        single = now;
    else if (self->events)
        single = self->beat_at + NEWS_EVERY;
    else if (session->figures.lag.products || !usw_window_has_credit(&self->window))
        single = self->beat_at + LAG_EVERY;

    if (now >= round) {
        self->round_at = now;
        self->round_left = session->figures.streams;
    }
    if (!self->round_left && now < single) {
        usw_session_wake_by(session, MIN(round, single));
        return false;
    }
    output->stream = self->round_left ? --self->round_left : 0;
    fill_beat(self, now, output);
    return true;
}

static void ask_kernel(const sender *self, usw_stream_count_input *input)
{
    tcp_figures paths[USW_STREAMS_MAX];
    unsigned count = usw_session_tcp_figures(&self->session, paths);
    unsigned in_use = MIN(count, self->stream_count.streams);
    input->yields_to_loss = count && strncmp(paths[0].congestion, "bbr", strlen("bbr")) != 0;
    for (unsigned i = 0; i < count; i++)
        input->retransmitted += paths[i].bytes_retransmitted;
    for (unsigned i = 0; i < in_use; i++)
        input->queueing += ((int64_t)paths[i].rtt_us - (int64_t)paths[i].min_rtt_us) / in_use;
}

static int64_t distance_of(sender *self)
{
    tcp_figures paths[USW_STREAMS_MAX];
    if (!self->distance && usw_session_tcp_figures(&self->session, paths))
        self->distance = MAX((int64_t)paths[0].min_rtt_us, 1);
    return self->distance ? self->distance : self->window.rtt;
}

static void set_busy(sender *self, bool busy)
{
    usw_budget *budget = self->buffers.budget;
    self->window.company = budget->busy - self->busy;
    budget->busy = self->window.company + busy;
    self->busy = busy;
}

static void poll_on_streams(sender *self, int64_t now)
{
    usw_session *session = &self->session;
    usw_stream_count_input input = {.now = now,
                                    .rtt = self->window.rtt,
                                    .joined = session->figures.streams,
                                    .delivered = self->window.delivered,
                                    .path_bound = self->path_bound,
                                    .crowded = usw_window_is_crowded(&self->window),
                                    .distance = distance_of(self)};
    if (usw_stream_count_is_due(&self->stream_count, now))
        ask_kernel(self, &input);
    usw_stream_count_update(&self->stream_count, &input);
    if (session->figures.wanted != self->stream_count.streams)
        usw_session_wake_by(session, now);
    int64_t since = usw_window_stalled_since(&self->window);
    if (since < now - session->timeout)
        usw_end(&session->ending, USW_SILENT,
                "a connection delivered nothing for %s; check the network and its firewalls",
                show_duration(session->timeout).text);
}

static bool next(usw_session *session, int64_t now, usw_output *output)
{
    sender *self = (sender *)session;
    bool on_loan = !drained(session);
    self->own_rate.rate = session->rate;
    if (next_beat(self, now, output))
        return true;
    self->waiting = self->path_bound = false;
    if (next_parcel(self, now, output))
        return true;
    set_busy(self, !self->waiting && self->window.delivered < self->window.sent_bytes);
    poll_on_streams(self, now);
    if (self->events)
        usw_session_wake_by(session, self->beat_at + NEWS_EVERY);
    /* No acknowledgement will come to prompt another look at what is still lent. */
    if (on_loan && self->window.delivered == self->window.sent_bytes)
        usw_session_wake_by(session, now + LOAN_POLL);
    return false;
}

static void free_sender(usw_session *session)
{
    sender *self = (sender *)session;
    set_busy(self, false);
    usw_packer_close(&self->packer);
    usw_send_buffers_close(&self->buffers);
    free(self);
}

static const usw_role sending = {take, next, drained, free_sender};

usw_session *usw_sender_new(const usw_sender_setup *setup, int64_t now)
{
    const usw_message *hello = setup->hello;
    const usw_message *receiver = usw_caller_sends(hello) ? setup->welcome : hello;
    uint64_t options = hello->options | setup->welcome->options;
    uint64_t capabilities = hello->capabilities & setup->welcome->capabilities;
    uint64_t streams = capabilities & USW_CAN_STREAMS ? MIN(hello->streams, USW_STREAMS_MAX) : 1;

    sender *self = must_alloc(1, sizeof *self);
    self->session = usw_session_start(&sending, hello, now);
    self->source = setup->source;
    self->packer = (usw_packer){
        .source = setup->source,
        .session = &self->session,
        .buffers = &self->buffers,
        .max_product = receiver->max_product ? receiver->max_product : UINT64_MAX,
        .describe = receiver->options & USW_DESCRIBE,
        .careful = options & USW_CAREFUL,
        .compress = (options & USW_COMPRESS) && (capabilities & USW_CAN_ZSTD),
        .segments = receiver->capabilities & USW_CAN_SEGMENTS,
        .partial = {receiver->partial, receiver->partial_checksum, receiver->offset},
    };
    usw_send_buffers_open(&self->buffers, setup->budget);
    usw_window_open(&self->window, receiver->credit, self->session.timeout);
    self->stream_count = usw_stream_count_start((unsigned)streams);
    self->is_caller = usw_caller_sends(hello);
    self->allowances[0].pacer = &self->own_rate;
    self->allowances[1].pacer = setup->shared_rate;
    self->held = options & USW_HELD;
    self->round_at = now;
    self->consumed = self->mark = setup->source->position(setup->source);
    return &self->session;
}

void usw_sender_share_rate(usw_session *session, usw_pacer *pacer)
{
    ((sender *)session)->allowances[1] = (usw_allowance){.pacer = pacer};
}

bool usw_sender_is_waiting(const usw_session *session)
{
    return ((const sender *)session)->waiting;
}
