#include "relay/client/dial.h"

#include "base/bytes.h"
#include "base/text.h"
#include "net/dns.h"
#include "relay/link/link_counters.h"

#include <unistd.h>

#define STOP_POLL (100 * MILLISECOND)
#define LOOKUP_POLL (5 * MILLISECOND)
#define PAUSE_MIN (50 * MILLISECOND)
#define PAUSE_MAX (3 * SECOND)
/* A session that lasted this long was no failure. */
#define STEADY (2 * SECOND)

link_dial dial_start(const link_peer *peer, int wake_fd)
{
    link_dial dial = {.peer = peer, .wake_fd = wake_fd};
    if (gethostname(dial.host_name, sizeof dial.host_name - 1) != 0)
        text_copy(dial.host_name, sizeof dial.host_name, "localhost");
    return dial;
}

usw_message dial_hello(link_dial *dial, usw_purpose purpose)
{
    const link_peer *peer = dial->peer;
    return (usw_message){.purpose = purpose,
                         .name = peer->name ? peer->name : dial->host_name,
                         .options = (peer->compress ? USW_COMPRESS : 0) |
                                    (dial->cause == USW_BAD_CHECKSUM ? USW_CAREFUL : 0),
                         .streams = peer->streams,
                         .rate = peer->rate,
                         .timeout = peer->timeout};
}

pq_status dial_wait(link_dial *dial, usw_watch *also, pq_error *error)
{
    usw_watch own, *watch = also ? also : &own;
    if (!also)
        usw_watch_start(watch, USW_NEVER);
    if (dial->caller)
        usw_caller_watch(dial->caller, watch);
    const link_peer *peer = dial->peer;
    if (dial->wake_fd >= 0)
        usw_watch_fd(watch, dial->wake_fd, NULL);
    else if (peer->stopped)
        usw_watch_until(watch, clock_steady() + STOP_POLL);
    usw_watch_wait(watch);
    if (peer->stopped && peer->stopped(peer->context))
        return error_set(error, PQ_INTERRUPTED, "interrupted");
    return PQ_OK;
}

static pq_status wait_until(link_dial *dial, int64_t time, pq_error *error)
{
    pq_status status = PQ_OK;
    while (status == PQ_OK && clock_steady() < time) {
        usw_watch watch;
        usw_watch_start(&watch, time);
        status = dial_wait(dial, &watch, error);
    }
    return status;
}

pq_status dial_step(link_dial *dial, pq_error *error)
{
    usw_caller_step(dial->caller, clock_steady());
    const usw_ending *ending = usw_caller_ending(dial->caller);
    if (!ending->cause)
        return PQ_OK;
    if (dial->session || dial->cause != USW_BAD_CHECKSUM)
        dial->cause = ending->cause;
    return report_ending(ending, error);
}

static pq_status resolve(link_dial *dial, int64_t patience, lookup_answer *answer, pq_error *error)
{
    lookup *question = lookup_addresses(dial->peer->where.host);
    int64_t deadline = clock_steady() + patience;
    pq_status status = PQ_OK;
    while (status == PQ_OK && !lookup_result(question) && clock_steady() < deadline)
        status = wait_until(dial, clock_steady() + LOOKUP_POLL, error);
    const lookup_answer *found = lookup_result(question);
    *answer = found ? *found : (lookup_answer){.failure = "the resolver does not answer"};
    lookup_free(question);
    if (status == PQ_OK && answer->failure)
        return error_set(error, PQ_NOT_FOUND, "cannot resolve %s: %s; check the name, and DNS",
                         dial->peer->where.host, answer->failure);
    return status;
}

static pq_status call_at(link_dial *dial, const usw_target *target, usw_message *hello,
                         pq_error *error)
{
    pq_status status = usw_caller_open(target, hello, clock_steady(), &dial->caller, error);
    while (status == PQ_OK && (status = dial_step(dial, error)) == PQ_OK &&
           !(dial->welcome = usw_caller_welcome(dial->caller)))
        status = dial_wait(dial, NULL, error);
    if (status != PQ_OK)
        dial_hang_up(dial);
    return status;
}

static pq_status aim(const link_peer *peer, usw_target *target, pq_error *error)
{
    *target = (usw_target){.port = peer->where.port, .curve = peer->key.set};
    memcpy(target->server_key, peer->key.bytes, USW_KEY_SIZE);
    memcpy(target->secret, peer->secret.bytes, USW_KEY_SIZE);
    return target->curve && !peer->secret.set ? usw_key_make(target->secret, error) : PQ_OK;
}

pq_status dial_call(link_dial *dial, usw_message *hello, pq_error *error)
{
    usw_target target;
    lookup_answer answer;
    pq_status status = aim(dial->peer, &target, error);
    if (status == PQ_OK)
        status = resolve(dial, usw_timeout_of(hello), &answer, error);
    if (status != PQ_OK)
        return status;

    /* Another of its addresses may be the one that is admitted, but a refusal says the most. */
    pq_error best = {0}, failure;
    for (unsigned i = 0; i < answer.count && best.status != PQ_INTERRUPTED; i++) {
        target.address = answer.addresses[i];
        if (call_at(dial, &target, hello, &failure) == PQ_OK)
            return PQ_OK;
        if (best.status != PQ_INVALID || failure.status == PQ_INTERRUPTED)
            best = failure;
    }
    return error_set(error, best.status, "%s", best.message);
}

void dial_attach(link_dial *dial, usw_session *session)
{
    usw_caller_attach(dial->caller, dial->session = session);
    dial->connected = clock_steady();
}

void dial_hang_up(link_dial *dial)
{
    if (dial->session && clock_steady() - dial->connected >= STEADY)
        dial->pause = 0;
    usw_caller_close(dial->caller);
    dial->caller = NULL;
    dial->welcome = NULL;
    dial->session = NULL;
}

pq_status dial_back_off(link_dial *dial, pq_error *error)
{
    dial->pause = MIN(MAX(dial->pause + dial->pause / 2, PAUSE_MIN), PAUSE_MAX);
    /* Subscribers that were cut off together should not all return together. */
    int64_t jitter = load32(usw_token_make().bytes) % (dial->pause / 2);
    return wait_until(dial, clock_steady() + dial->pause - jitter, error);
}

pq_status dial_finish(link_dial *dial, pq_status status, pq_error *error)
{
    dial_hang_up(dial);
    if (status != PQ_OK)
        error_prefix(error, "%s", endpoint_show(&dial->peer->where).text);
    return status;
}
