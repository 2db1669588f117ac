/* Invariants:
 *
 * - A product that fits in the outbox is copied at once. A larger one stays in hand, and is kept.
 * - At most one NULLPROC and one COMINGSOON await an answer. Only the second holds products back.
 */
#include "relay/link/ldm/sender.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/units.h"
#include "net/tcp.h"
#include "product/gap.h"
#include "relay/link/ldm/transfer.h"

#include <stdlib.h>

/* An LDM discards whatever it reads along with the reply that turns the connection around. */
#define TURN_AROUND SECOND
#define FLUSH_EVERY SECOND
#define KEEP_ALIVE (15 * SECOND)
#define LOOK_EVERY SECOND
#define REST MILLISECOND

enum { PRODUCTS_A_STEP = 4096 };

typedef enum progress { GOING, FULL, YIELDING, STARVED, ENDED, ASKING, FAILED } progress;

struct ldm_sender {
    ldm_sender_setup setup;
    ldm_outbox outbox;
    ldm_message reply;
    usw_figures figures;
    progress stopped_by;
    bool ready;         /* the socket has news */
    bool open;          /* the peer is listening for calls */
    int64_t began, due; /* `due`: when to look at the path again */
    int64_t called;     /* when the outbox was last added to */
    int64_t moved;      /* when the path last carried something, or had nothing to carry */
    uint64_t carried;
    pq_position acknowledged;
    struct {
        bool awaited;
        uint32_t xid;
        int64_t time;
        pq_position position;
    } flush;
    struct {
        enum { NO_OFFER, AWAITED, WANTED, DECLINED } state;
        uint32_t xid;
        uint64_t size;
        uint8_t signature[PQ_SIGNATURE_SIZE];
        bool token; /* of one byte, only to learn why the product was declined */
    } offer;
    ldm_snag own_snag;
    ldm_transfer content;
    bool missed; /* the source has lost products before their turn */
};

static pq_status acknowledge(ldm_sender *self, const pq_position *position, pq_error *error)
{
    usw_source *source = self->setup.source;
    if (!memcmp(position, &self->acknowledged, sizeof *position))
        return PQ_OK;
    ldm_drops_record(&self->setup.screen.drops);
    self->acknowledged = *position;
    return source->acknowledge(source, position, error);
}

static void note_snag(ldm_snag *snag, uint64_t size)
{
    int64_t now = clock_steady();
    *snag = (ldm_snag){.size = size, .first = snag->size ? snag->first : now, .last = now};
}

static bool is_snagged(const ldm_sender *self, const pq_info *info)
{
    const ldm_snag *snag = self->setup.snag;
    return snag->last - snag->first >= self->setup.timeout && info->size >= snag->size;
}

static pq_status take_reply(ldm_sender *self, ldm_message *reply, pq_error *error)
{
    bool flushed = self->flush.awaited && reply->xid == self->flush.xid;
    bool offered = self->offer.state == AWAITED && reply->xid == self->offer.xid;
    if (reply->kind != LDM_REPLY)
        return error_set(error, PQ_INVALID, "it made a call where a reply was due");
    if (reply->status == LDM_SYSTEM_ERROR && offered && !self->offer.token)
        note_snag(self->setup.snag, self->offer.size);
    if (reply->status != LDM_SUCCESS && (flushed || offered))
        return error_set(error, PQ_INVALID, "refused: %s", ldm_status_text(reply->status));
    if (flushed) {
        self->flush.awaited = false;
        *self->setup.snag = (ldm_snag){0};
        self->outbox.unflushed |= !self->open; /* so that the end is told, even of nothing */
        self->open = true;
        return acknowledge(self, &self->flush.position, error);
    }
    if (offered && !ldm_decode_result(reply, self->setup.version, LDM_COMINGSOON,
                                      &self->setup.connection->input.storage))
        return error_set(error, PQ_INVALID, "its answer to an offer is malformed");
    if (offered) {
        self->offer.state = reply->code == LDM_OK ? WANTED : DECLINED;
    } else if (reply->status != LDM_SUCCESS && !self->setup.notices) { /* notifyme refuses all */
        usw_source *source = self->setup.source;
        source->position(source); /* the cursor then has all that was sent */
        ldm_drops_add(&self->setup.screen.drops, PQ_GAP_REFUSED, NULL,
                      "it answered a product with an error; see its log", &self->figures);
    }
    return PQ_OK;
}

static pq_status take_replies(ldm_sender *self, pq_error *error)
{
    ldm_connection *connection = self->setup.connection;
    self->ready = false;
    pq_status status = ldm_connection_read(connection, error);
    if (status == PQ_NOT_FOUND) /* a peer that closes with calls unread resets the connection */
        return error->status = PQ_END;
    while (status == PQ_OK &&
           (status = ldm_input_next(&connection->input, &self->reply, error)) == PQ_OK)
        status = take_reply(self, &self->reply, error);
    return status == PQ_AGAIN ? PQ_OK : status;
}

static void flush(ldm_sender *self, int64_t now)
{
    self->flush.awaited = true;
    self->flush.time = self->called = now;
    self->flush.position = self->setup.source->position(self->setup.source);
    self->flush.xid = ldm_outbox_call(&self->outbox, (ldm_message){.procedure = LDM_NULLPROC});
}

static void keep(const ldm_sender *self, uint64_t seq)
{
    if (self->setup.source->keep)
        self->setup.source->keep(self->setup.source, seq);
}

static progress pass(ldm_sender *self, bool sent)
{
    usw_source *source = self->setup.source;
    self->figures.products += sent;
    self->offer.state = NO_OFFER;
    source->pass(source);
    return GOING;
}

/* Only what has not begun to leave can be taken back. */
static progress meet_damage(ldm_sender *self, bool first, pq_error *error)
{
    usw_source *source = self->setup.source;
    error_fill(error, PQ_NOT_FOUND, "\"%.200s\" failed its checksum; did it change?",
               source->product.info.id);
    self->offer.state = NO_OFFER;
    return source->forfeit && source->forfeit(source, PQ_GAP_DAMAGED) && first ? GOING : FAILED;
}

static progress put_piece(ldm_sender *self, const pq_info *info, pq_error *error)
{
    usw_source *source = self->setup.source;
    bool first = !self->content.done;
    pq_status status =
        ldm_transfer_put(&self->content, source, info, &self->outbox, &self->figures, error);
    if (status != PQ_OK)
        return status == PQ_DAMAGED ? meet_damage(self, first, error) : FAILED;
    bool more = self->content.done;
    if (more == first)
        keep(self, more ? source->product.seq : 0);
    return more ? GOING : pass(self, true);
}

static progress put_content(ldm_sender *self, const pq_info *info, bool in_blocks, pq_error *error)
{
    ldm_transfer_begin(&self->content, in_blocks);
    return put_piece(self, info, error);
}

static progress offer(ldm_sender *self, pq_info info, bool token)
{
    info.size = token ? 1 : info.size;
    uint32_t block = self->setup.version == 5 ? LDM_VERSION_5_BLOCK : (uint32_t)info.size;
    self->offer.state = AWAITED;
    self->offer.token = token;
    self->offer.size = info.size;
    self->offer.xid = ldm_outbox_call(
        &self->outbox, (ldm_message){.procedure = LDM_COMINGSOON, .info = info, .number = block});
    memcpy(self->offer.signature, info.signature, PQ_SIGNATURE_SIZE);
    return ASKING;
}

/* An LDM declines what is too big as it does a duplicate. Offered one byte by the same signature,
 * it declines only a duplicate. That byte is never sent. */
static progress follow_answer(ldm_sender *self, const usw_product *product, const pq_info *info,
                              pq_error *error)
{
    ldm_screen *screen = &self->setup.screen;
    bool wanted = self->offer.state == WANTED;
    if (self->offer.token && wanted) {
        ldm_screen_too_big(screen, product, &self->figures);
        return pass(self, false);
    }
    if (!self->offer.token && !wanted && ldm_screen_may_be_too_big(screen, product))
        return offer(self, *info, true);
    ldm_screen_answered(screen, product, wanted, &self->figures);
    return wanted ? put_content(self, info, true, error) : pass(self, false);
}

static progress put_product(ldm_sender *self, const usw_product *product, pq_error *error)
{
    ldm_screen *screen = &self->setup.screen;
    if (self->outbox.end && product->info.size > ldm_outbox_room(&self->outbox) &&
        !self->setup.notices)
        return FULL;
    pq_info info;
    ldm_passage passage = ldm_screen_judge(screen, product, &info, &self->figures);
    if (passage == LDM_WITHHELD)
        return pass(self, false);
    if (self->offer.state != NO_OFFER &&
        !memcmp(self->offer.signature, info.signature, PQ_SIGNATURE_SIZE))
        return follow_answer(self, product, &info, error);
    if (self->setup.notices) {
        ldm_outbox_call(&self->outbox, (ldm_message){.procedure = LDM_NOTIFICATION, .info = info});
        return pass(self, true);
    }
    /* Version 6 declines the offer of an empty product. */
    if (self->setup.version == 5 || info.size > self->setup.max_hereis || passage == LDM_LARGE ||
        (passage == LDM_DOUBTED && info.size && ldm_screen_is_hopeful(screen)))
        return offer(self, info, passage == LDM_LARGE && is_snagged(self, &info));
    if (passage == LDM_DOUBTED)
        ldm_screen_unasked(screen, product, &self->figures);
    return put_content(self, &info, false, error);
}

static bool is_ready(const ldm_sender *self, uint64_t offset)
{
    usw_source *source = self->setup.source;
    size_t size = MIN(source->product.info.size - offset, ldm_outbox_room(&self->outbox));
    return self->setup.notices || usw_source_is_ready(source, offset, size);
}

static progress put_next(ldm_sender *self, pq_error *error)
{
    usw_source *source = self->setup.source;
    if (!ldm_outbox_room(&self->outbox))
        return FULL;
    if (self->content.done)
        return is_ready(self, self->content.done) ? put_piece(self, &source->product.info, error)
                                                  : YIELDING;
    if (self->offer.state == AWAITED || !self->open)
        return ASKING;
    switch (source->peek(source, error)) {
    case USW_FOUND_PRODUCT:
        return is_ready(self, 0) ? put_product(self, &source->product, error) : YIELDING;
    case USW_FOUND_GAP:
        self->missed |= gap_is_missed(&source->gap);
        self->figures.gaps++;
        self->figures.lost += source->gap.count;
        return pass(self, false);
    case USW_FOUND_NOTHING:
        return STARVED;
    case USW_FOUND_NOT_YET:
        return YIELDING;
    case USW_FOUND_END:
        return ENDED;
    default:
        return FAILED;
    }
}

/* USW_NEVER: something else must happen first. */
static int64_t next_flush(const ldm_sender *self)
{
    if (self->flush.awaited || self->content.done || self->offer.state != NO_OFFER ||
        !ldm_outbox_room(&self->outbox))
        return USW_NEVER;
    if (!self->open)
        return self->began + TURN_AROUND;
    if (self->outbox.unflushed && (self->stopped_by == STARVED || self->stopped_by == ENDED))
        return 0;
    /* A subscriber takes a NULLPROC for the end of the backlog. */
    return self->outbox.unflushed && !self->setup.turned ? self->flush.time + FLUSH_EVERY
                                                         : self->called + KEEP_ALIVE;
}

static pq_status fill(ldm_sender *self, int64_t now, pq_error *error)
{
    self->stopped_by = GOING;
    for (unsigned i = 0; self->stopped_by == GOING && i < PRODUCTS_A_STEP; i++) {
        if (now >= next_flush(self))
            flush(self, now);
        self->stopped_by = put_next(self, error);
        self->called = self->outbox.end ? now : self->called;
    }
    if (self->stopped_by == FAILED)
        return error->status;
    if (now >= next_flush(self))
        flush(self, now);
    if (self->outbox.unflushed || self->flush.awaited)
        return PQ_OK;
    self->figures.finished = self->stopped_by == ENDED;
    pq_position passed = self->setup.source->position(self->setup.source);
    return acknowledge(self, &passed, error);
}

static pq_status look_at_path(ldm_sender *self, int64_t now, pq_error *error)
{
    usw_source *source = self->setup.source;
    tcp_figures path = tcp_figures_of(self->setup.connection->fd);
    uint64_t carried = path.bytes_sent - path.bytes_retransmitted;
    bool waits = self->flush.awaited || self->offer.state == AWAITED || self->outbox.end;
    if (carried != self->carried || !waits || now < self->outbox.allowance.ready)
        self->moved = now;
    self->carried = carried;
    self->due = now + LOOK_EVERY;
    self->figures.rtt = (int64_t)path.rtt_us;
    pq_position passed = source->position(source);
    if (source->lag)
        self->figures.lag = source->lag(source, &passed);
    ldm_drops_record(&self->setup.screen.drops);
    if (now - self->moved < self->setup.timeout)
        return PQ_OK;
    return error_set(error, PQ_NOT_FOUND, "it has neither read nor answered for %s",
                     show_duration(self->setup.timeout).text);
}

pq_status ldm_sender_step(ldm_sender *self, int64_t now, pq_error *error)
{
    ldm_connection *connection = self->setup.connection;
    if (!self->content.sum)
        return error_set(error, PQ_SYSTEM, "out of memory");
    pq_status status = self->ready ? take_replies(self, error) : PQ_OK;
    if (self->outbox.end)
        self->stopped_by = FULL;
    else if (status == PQ_OK)
        status = fill(self, now, error);
    if (status == PQ_OK)
        status = ldm_outbox_write(&self->outbox, connection, now, error);
    if (status == PQ_AGAIN)
        status = PQ_OK;
    if (status == PQ_OK && now >= self->due)
        status = look_at_path(self, now, error);
    self->figures.wire_bytes = connection->wire_bytes;
    return status;
}

void ldm_sender_poll_on(ldm_sender *self, poll_set *polled)
{
    ldm_outbox_poll_on(&self->outbox, self->setup.connection, &self->ready, polled);
    poll_set_until(polled, self->due);
    if (self->outbox.end)
        return;
    if (self->stopped_by == YIELDING && self->setup.source->resting)
        poll_set_until(polled, clock_steady() + REST);
    else if (self->stopped_by <= YIELDING)
        poll_set_until(polled, 0);
    poll_set_until(polled, next_flush(self));
}

bool ldm_sender_is_waiting(const ldm_sender *self)
{
    return self->stopped_by == STARVED;
}

ldm_sender *ldm_sender_new(const ldm_sender_setup *setup)
{
    ldm_sender *self = must_alloc(1, sizeof *self);
    int64_t now = clock_steady();
    *self = (ldm_sender){.setup = *setup,
                         .figures.streams = 1,
                         .open = !setup->turned,
                         .began = now,
                         .called = now,
                         .moved = now,
                         .flush.time = now,
                         .acknowledged = setup->source->position(setup->source),
                         .content.sum = checksum_new()};
    self->setup.snag = setup->snag ? setup->snag : &self->own_snag;
    ldm_outbox_open(&self->outbox, setup->version, setup->pacer);
    return self;
}

void ldm_sender_free(ldm_sender *self)
{
    if (!self)
        return;
    keep(self, 0);
    ldm_drops_record(&self->setup.screen.drops);
    ldm_outbox_close(&self->outbox);
    checksum_free(self->content.sum);
    free(self);
}

void ldm_sender_share_rate(ldm_sender *self, usw_pacer *pacer)
{
    self->outbox.allowance.pacer = pacer;
}

const usw_figures *ldm_sender_figures(const ldm_sender *self)
{
    return &self->figures;
}

bool ldm_sender_has_lost(const ldm_sender *self)
{
    const ldm_drops *drops = &self->setup.screen.drops;
    return self->missed || drops->unfit.gap.count || drops->refused.gap.count;
}

const pq_position *ldm_sender_acknowledged(const ldm_sender *self)
{
    return &self->acknowledged;
}
