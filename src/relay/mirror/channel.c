#include "relay/mirror/channel.h"

#include "base/alloc.h"
#include "base/checksum.h"
#include "relay/client/dial.h"
#include "relay/common/log.h"
#include "usw/session/receiver.h"

#include <stdlib.h>

#define GATHER_TIME (5 * MILLISECOND) /* for one batch, so that the peer soon has work */
enum { UNANSWERED_MOST = 32768 };

typedef struct asked {
    struct asked *next;
    mirror_request request;
    uint8_t bytes[]; /* that it points into */
} asked;

struct channel {
    usw_sink sink;
    usw_mailbox mailbox;
    link_dial dial;
    const char *feeds, *pattern;
    const fetch_selection *also;
    char *clause;
    const channel_hooks *hooks;
    pq_error failure; /* a hook's, or the peer's for a bad reply */
    bool all_asked;
    int64_t answered_at; /* 0 before the first session */

    asked *first, **end, *unsent;
    size_t count;
    uint8_t batch[USW_ENTRIES_MAX];

    /* A block that comes in pieces. */
    uint64_t checksum;
    size_t filled;
    uint8_t block[MIRROR_BLOCK];
};

void channel_ask(channel *link, const mirror_request *request)
{
    size_t size = mirror_request_size(request);
    asked *one = must_alloc(1, sizeof *one + size);
    mirror_request_encode(request, one->bytes);
    mirror_request_decode(&(usw_blob){one->bytes, size}, &one->request);
    *link->end = one;
    link->end = &one->next;
    link->count++;
    if (!link->unsent)
        link->unsent = one;
}

static void drop_first(channel *link)
{
    asked *one = link->first;
    if (!(link->first = one->next))
        link->end = &link->first;
    link->count--;
    free(one);
}

static bool may_ask(const channel *link)
{
    return !link->all_asked && link->count < UNANSWERED_MOST && link->failure.status == PQ_OK;
}

static bool get_requests(usw_mailbox *mailbox, usw_blob *entries, int64_t *mark)
{
    channel *link = (channel *)((char *)mailbox - offsetof(channel, mailbox));
    size_t used = 0;
    for (int64_t deadline = clock_steady() + GATHER_TIME;;) {
        if (link->unsent) {
            size_t size = mirror_request_size(&link->unsent->request);
            if (used + size > sizeof link->batch)
                break;
            mirror_request_encode(&link->unsent->request, link->batch + used);
            used += size;
            link->unsent = link->unsent->next;
        } else if (may_ask(link) && (!used || clock_steady() < deadline)) {
            pq_status status = link->hooks->ask(link->hooks->context, &link->failure);
            link->all_asked = status == PQ_END;
            link->failure.status = link->all_asked ? PQ_OK : status;
        } else {
            break;
        }
    }
    *entries = (usw_blob){link->batch, used};
    *mark = 0;
    return used;
}

static pq_status take_reply(channel *link, usw_blob *rest, pq_error *error)
{
    mirror_reply reply;
    if (link->first == link->unsent || !mirror_reply_decode(rest, &reply))
        return error_set(error, PQ_INVALID, "the peer's reply is malformed, or was not asked for");
    pq_status status =
        link->hooks->reply(link->hooks->context, &link->first->request, &reply, error);
    if (reply.kind >= MIRROR_DONE)
        drop_first(link);
    return status;
}

static pq_status take_block(channel *link, usw_blob rest, pq_error *error)
{
    while (rest.size && link->failure.status == PQ_OK)
        link->failure.status = take_reply(link, &rest, &link->failure);
    link->answered_at = clock_steady();
    if (link->failure.status != PQ_OK)
        return error_set(error, PQ_SYSTEM, "%s", link->failure.message);
    return PQ_OK;
}

static pq_status take(usw_sink *sink, usw_product *blocks, size_t count, size_t *done,
                      pq_error *error)
{
    pq_status status = PQ_OK;
    for (; *done < count && status == PQ_OK; ++*done)
        status = take_block((channel *)sink,
                            (usw_blob){blocks[*done].content, blocks[*done].info.size}, error);
    return status;
}

/* The receiver sees to it that a block fits, since the HELLO gives the limit. */
static pq_status begin(usw_sink *sink, const usw_product *block, uint64_t offset, pq_error *error)
{
    channel *link = (channel *)sink;
    link->checksum = block->info.checksum;
    link->filled = 0;
    return offset ? error_set(error, PQ_INVALID, "it resumed a block that was not begun") : PQ_OK;
}

static pq_status write_piece(usw_sink *sink, const void *bytes, size_t size, pq_error *error)
{
    (void)error;
    channel *link = (channel *)sink;
    memcpy(link->block + link->filled, bytes, size);
    link->filled += size;
    return PQ_OK;
}

static pq_status commit(usw_sink *sink, pq_error *error)
{
    channel *link = (channel *)sink;
    if (checksum_of(link->block, link->filled) != link->checksum)
        return PQ_DAMAGED;
    return take_block(link, (usw_blob){link->block, link->filled}, error);
}

channel *channel_new(const client_target *peer, const char *feeds, const char *pattern,
                     const fetch_selection *also)
{
    channel *link = must_alloc(1, sizeof *link);
    link->sink = (usw_sink){.take = take, .begin = begin, .write = write_piece, .commit = commit};
    link->mailbox = (usw_mailbox){.get = get_requests};
    link->dial = dial_start(peer, -1);
    link->feeds = feeds;
    link->pattern = pattern;
    link->also = also;
    link->clause =
        must_format("%s\n%s", also->feeds ? also->feeds : "", also->pattern ? also->pattern : "");
    link->end = &link->first;
    return link;
}

void channel_hang_up(channel *link)
{
    dial_hang_up(&link->dial);
}

void channel_free(channel *link)
{
    dial_hang_up(&link->dial);
    while (link->first)
        drop_first(link);
    free(link->clause);
    free(link);
}

static pq_status call(channel *link, pq_error *error)
{
    usw_message hello = dial_hello(&link->dial, USW_MIRROR);
    hello.feeds = link->feeds;
    hello.pattern = link->pattern;
    hello.grant = link->clause;
    hello.since = MAX(link->also->since, 0);
    hello.until = link->also->until < 0 ? 1 : link->also->until;
    hello.credit = USW_CREDIT_FIRST;
    hello.max_product = MIRROR_BLOCK;
    pq_status status = dial_call(&link->dial, &hello, error);
    if (status == PQ_INVALID && strstr(error->message, "does not know that kind of session"))
        error_fill(error, status, "refused: its release cannot serve its files; upgrade it");
    if (status != PQ_OK)
        return status;
    usw_receiver_setup setup = {&hello, link->dial.welcome, &link->sink};
    dial_attach(&link->dial, usw_receiver_new(&setup, clock_steady()));
    link->dial.session->exchange.mailbox = &link->mailbox;
    link->unsent = link->first;
    if (!link->answered_at)
        link->answered_at = clock_steady();
    return PQ_OK;
}

static pq_status run_session(channel *link, pq_error *error)
{
    link_dial *dial = &link->dial;
    pq_status status = dial->session ? PQ_OK : call(link, error);
    if (status == PQ_OK)
        usw_session_wake_by(dial->session, 0);
    while (status == PQ_OK && (status = dial_step(dial, error)) == PQ_OK &&
           link->failure.status == PQ_OK && (link->first || !link->all_asked))
        status = dial_wait(dial, NULL, error);
    return status;
}

pq_status channel_run(channel *link, const channel_hooks *hooks, pq_error *error)
{
    const client_target *peer = link->dial.peer;
    int64_t patience = peer->timeout ? peer->timeout : USW_TIMEOUT_DEFAULT, broke_at = 0;
    link->hooks = hooks;
    link->all_asked = false;
    pq_error ending;
    pq_status status;
    while ((status = run_session(link, &ending)) == PQ_NOT_FOUND && link->answered_at &&
           link->failure.status == PQ_OK) {
        if (broke_at < link->answered_at) {
            broke_at = clock_steady();
            log_warn("%s: %s; trying again", endpoint_show(&peer->where).text, ending.message);
        }
        dial_hang_up(&link->dial);
        if (hooks->broken)
            hooks->broken(hooks->context);
        if (clock_steady() - broke_at > patience ||
            dial_back_off(&link->dial, &ending) == PQ_INTERRUPTED)
            break;
    }
    if (status == PQ_OK && link->failure.status == PQ_OK)
        return PQ_OK;
    bool is_local = link->failure.status != PQ_OK;
    if (error)
        *error = is_local ? link->failure : ending;
    return is_local ? link->failure.status : dial_finish(&link->dial, ending.status, error);
}
