/* Fetching with no queue here, for get and notify; and pinging. */
#include "relay/client/client.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "base/text.h"
#include "product/segment.h"
#include "relay/client/dial.h"
#include "relay/client/ldm/fetch.h"
#include "relay/common/log.h"
#include "usw/session/receiver.h"

typedef struct fetch {
    usw_sink sink;
    const fetch_hooks *hooks;
    link_dial dial;
    pq_position position;
    pq_error failure; /* the taker's */

    /* The product that is coming in pieces. It can be resumed in the next session. */
    bool open;
    pq_info info;
    uint8_t description[DESCRIPTION_MAX];
    uint64_t filled;
    checksum *sum;
} fetch;

/* A taker's failure ends the fetch, whatever its status would mean to a session. */
static pq_status verdict(fetch *self, pq_status status, pq_error *error)
{
    self->failure.status = status;
    return status == PQ_OK ? PQ_OK : error_set(error, PQ_SYSTEM, "%s", self->failure.message);
}

static void abort_product(usw_sink *sink)
{
    fetch *self = (fetch *)sink;
    if (self->open)
        self->hooks->abort(self->hooks->context);
    self->open = false;
}

static pq_status take_one(fetch *self, const usw_product *product)
{
    const fetch_hooks *hooks = self->hooks;
    pq_status status = hooks->begin(hooks->context, &product->info, &self->failure);
    if (status != PQ_OK)
        return status;
    status = hooks->write(hooks->context, product->content, product->info.size, &self->failure);
    if (status == PQ_OK)
        return hooks->commit(hooks->context, &self->failure);
    hooks->abort(hooks->context);
    return status;
}

static pq_status take(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                      pq_error *error)
{
    fetch *self = (fetch *)sink;
    abort_product(sink);
    pq_status status = PQ_OK;
    while (*done < count && (status = take_one(self, &products[*done])) == PQ_OK)
        ++*done;
    return verdict(self, status, error);
}

static pq_status begin(usw_sink *sink, const usw_product *product, uint64_t offset, pq_error *error)
{
    fetch *self = (fetch *)sink;
    if (offset && self->open && offset == self->filled &&
        !memcmp(product->info.signature, self->info.signature, PQ_SIGNATURE_SIZE))
        return PQ_OK;
    abort_product(sink);
    if (offset)
        return error_set(error, PQ_NOT_FOUND, "it resumed a product that was not begun");
    memcpy(self->description, product->description, product->description_size);
    description_decode(self->description, product->description_size, &self->info);
    self->filled = 0;
    checksum_reset(self->sum);
    pq_status status = self->hooks->begin(self->hooks->context, &self->info, &self->failure);
    self->open = status == PQ_OK;
    return verdict(self, status, error);
}

static pq_status write_piece(usw_sink *sink, const void *bytes, size_t size, pq_error *error)
{
    fetch *self = (fetch *)sink;
    checksum_add(self->sum, bytes, size);
    self->filled += size;
    return verdict(self, self->hooks->write(self->hooks->context, bytes, size, &self->failure),
                   error);
}

static pq_status commit(usw_sink *sink, pq_error *error)
{
    fetch *self = (fetch *)sink;
    if (checksum_value(self->sum) != self->info.checksum) {
        abort_product(sink);
        return PQ_DAMAGED;
    }
    self->open = false;
    return verdict(self, self->hooks->commit(self->hooks->context, &self->failure), error);
}

static pq_status notice(usw_sink *sink, usw_product *products, size_t count, size_t *done,
                        pq_error *error)
{
    fetch *self = (fetch *)sink;
    pq_status status = PQ_OK;
    for (; *done < count && status == PQ_OK; ++*done) {
        const usw_product *told = &products[*done];
        if (!product_is_counted(&told->info))
            continue;
        pq_product product = {.info = pq_segment_file(&told->info),
                              .seq = told->seq,
                              .inserted = told->inserted,
                              .description = told->description,
                              .description_size = told->description_size};
        status = self->hooks->notice(self->hooks->context, &product, &self->failure);
    }
    return verdict(self, status, error);
}

static pq_status take_gap(usw_sink *sink, const pq_gap *gap, pq_error *error)
{
    (void)error;
    const fetch_hooks *hooks = ((fetch *)sink)->hooks;
    if (hooks->gap)
        hooks->gap(hooks->context, gap);
    return PQ_OK;
}

static pq_status advance(usw_sink *sink, const pq_position *position, bool caught_up,
                         pq_error *error)
{
    fetch *self = (fetch *)sink;
    self->position = *position;
    if (!caught_up)
        return PQ_OK;
    abort_product(sink);
    const fetch_hooks *hooks = self->hooks;
    return verdict(
        self, hooks->caught_up ? hooks->caught_up(hooks->context, &self->failure) : PQ_OK, error);
}

static usw_message hello_for(fetch *self, const fetch_selection *wanted)
{
    usw_message hello = dial_hello(&self->dial, USW_SUBSCRIBE);
    hello.options |=
        USW_ONE_OFF | (wanted->follow ? 0 : USW_FINITE) | (self->hooks->notice ? USW_DESCRIBE : 0);
    hello.capabilities = self->hooks->segments || self->hooks->notice ? USW_CAN_SEGMENTS : 0;
    hello.feeds = wanted->feeds;
    hello.pattern = wanted->pattern;
    hello.since = MAX(wanted->since, 0);
    hello.until = wanted->until < 0 ? 1 : wanted->until;
    hello.position = self->position;
    hello.credit = USW_CREDIT_FIRST;
    if (self->open) {
        memcpy(hello.partial.bytes, self->info.signature, PQ_SIGNATURE_SIZE);
        hello.partial_checksum = self->info.checksum;
        hello.offset = self->filled;
    }
    return hello;
}

static pq_status fetch_once(fetch *self, const fetch_selection *wanted, pq_error *error)
{
    link_dial *dial = &self->dial;
    const fetch_hooks *hooks = self->hooks;
    usw_message hello = hello_for(self, wanted);
    pq_status status = dial_call(dial, &hello, error);
    if (status != PQ_OK)
        return status;
    usw_receiver_setup setup = {&hello, dial->welcome, &self->sink};
    dial_attach(dial, usw_receiver_new(&setup, clock_steady()));
    if (hooks->connected)
        hooks->connected(hooks->context, dial->welcome->name ? dial->welcome->name : "");
    const usw_figures *figures = &dial->session->figures;
    for (uint64_t remaining = 0; status == PQ_OK; status = dial_wait(dial, NULL, error)) {
        if ((status = dial_step(dial, error)) != PQ_OK || figures->finished)
            break;
        if (hooks->remaining && figures->lag.bytes != remaining)
            hooks->remaining(hooks->context, remaining = figures->lag.bytes);
    }
    dial_hang_up(dial);
    return status;
}

static pq_status fetch_next(fetch *self, const fetch_selection *wanted, pq_error *error)
{
    if (self->dial.peer->protocol != PROTOCOL_LDM)
        return fetch_once(self, wanted, error);
    abort_product(&self->sink);
    self->sink.notice = self->hooks->notice ? notice : NULL;
    return ldm_fetch(&self->dial, wanted, self->hooks, &self->sink, self->position, error);
}

pq_status link_fetch(const client_target *peer, const fetch_selection *wanted,
                     const fetch_hooks *hooks, pq_error *error)
{
    fetch self = {.sink = {.take = take,
                           .begin = begin,
                           .write = write_piece,
                           .commit = commit,
                           .abort = abort_product,
                           .notice = notice,
                           .gap = take_gap,
                           .advance = advance},
                  .hooks = hooks,
                  .dial = dial_start(peer, -1),
                  .sum = checksum_new()};
    if (!self.sum)
        return error_system(error, "cannot fetch");
    pq_error outage = {0}, failure;
    pq_status status;
    for (bool careful = false; (status = fetch_next(&self, wanted, &failure)) == PQ_NOT_FOUND;) {
        bool damaged = self.dial.cause == USW_BAD_CHECKSUM && !careful;
        if (!damaged && !(wanted->follow && position_is_set(&self.position)))
            break;
        careful |= damaged;
        if (strcmp(outage.message, failure.message) != 0)
            log_warn("%s: %s; trying again", endpoint_show(&peer->where).text, failure.message);
        outage = failure;
        if ((status = dial_back_off(&self.dial, &failure)) != PQ_OK)
            break;
    }
    abort_product(&self.sink);
    checksum_free(self.sum);
    if (self.failure.status != PQ_OK)
        return error_set(error, self.failure.status, "%s", self.failure.message);
    if (status != PQ_OK)
        error_fill(error, status, "%s", failure.message);
    return dial_finish(&self.dial, status, error);
}

pq_status link_ping(const client_target *peer, char name[PQ_ORIGIN_MAX + 1], pq_error *error)
{
    link_dial dial = dial_start(peer, -1);
    if (peer->protocol == PROTOCOL_LDM)
        return dial_finish(&dial, ldm_ping(&dial, name, error), error);
    usw_message hello = dial_hello(&dial, USW_PING);
    pq_status status = dial_call(&dial, &hello, error);
    if (status == PQ_OK && name)
        text_copy(name, PQ_ORIGIN_MAX + 1, dial.welcome->name ? dial.welcome->name : "");
    return dial_finish(&dial, status, error);
}
