#include "relay/client/dial.h"

#include "base/bytes.h"
#include "base/random.h"
#include "base/text.h"
#include "relay/client/ldm/call.h"
#include "relay/link/link_counters.h"

#include <unistd.h>

#define STOP_POLL (100 * MILLISECOND)
#define DNS_POLL (5 * MILLISECOND)
#define PAUSE_MIN (50 * MILLISECOND)
#define PAUSE_MAX (3 * SECOND)
/* A session that lasted this long was no failure. */
#define STEADY (2 * SECOND)
/* A handshake that takes longer may be with an LDM, which just waits. */
#define SUSPICIOUS SECOND

link_dial dial_start(const client_target *peer, int wake_fd)
{
    link_dial dial = {.peer = peer, .wake_fd = wake_fd};
    if (gethostname(dial.host_name, sizeof dial.host_name - 1) != 0)
        text_copy(dial.host_name, sizeof dial.host_name, "localhost");
    return dial;
}

usw_message dial_hello(link_dial *dial, usw_purpose purpose)
{
    const client_target *peer = dial->peer;
    return (usw_message){.purpose = purpose,
                         .name = peer->name ? peer->name : dial->host_name,
                         .options = (peer->compress ? USW_COMPRESS : 0) |
                                    (dial->cause == USW_BAD_CHECKSUM ? USW_CAREFUL : 0),
                         .streams = peer->streams,
                         .rate = timetable_rate(&peer->rate),
                         .timeout = peer->timeout};
}

pq_status dial_wait(link_dial *dial, poll_set *also, pq_error *error)
{
    poll_set own, *polled = also ? also : &own;
    if (!also)
        poll_set_start(polled, USW_NEVER);
    if (dial->caller)
        usw_caller_poll_on(dial->caller, polled);
    const client_target *peer = dial->peer;
    if (dial->wake_fd >= 0)
        poll_set_add(polled, dial->wake_fd, NULL);
    else if (peer->stopped)
        poll_set_until(polled, clock_steady() + STOP_POLL);
    poll_set_wait(polled);
    if (peer->stopped && peer->stopped(peer->context))
        return error_set(error, PQ_INTERRUPTED, "interrupted");
    return PQ_OK;
}

static pq_status wait_until(link_dial *dial, int64_t time, pq_error *error)
{
    pq_status status = PQ_OK;
    while (status == PQ_OK && clock_steady() < time) {
        poll_set polled;
        poll_set_start(&polled, time);
        status = dial_wait(dial, &polled, error);
    }
    return status;
}

/* A peer that cannot change its rate gets the new one in the next HELLO. */
static void follow_timetable(link_dial *dial)
{
    uint64_t rate = timetable_rate(&dial->peer->rate);
    if (rate != dial->session->rate && !(dial->welcome->capabilities & USW_CAN_CHANGE_RATE))
        usw_end(&dial->session->ending, USW_CLOSED, "the timetable has a new rate");
    dial->session->rate = rate;
}

pq_status dial_step(link_dial *dial, pq_error *error)
{
    if (dial->session)
        follow_timetable(dial);
    usw_caller_step(dial->caller, clock_steady());
    const usw_ending *ending = usw_caller_ending(dial->caller);
    if (!ending->cause)
        return PQ_OK;
    if (dial->session || dial->cause != USW_BAD_CHECKSUM)
        dial->cause = ending->cause;
    return link_ending_error(ending, error);
}

pq_status dial_resolve(link_dial *dial, int64_t patience, dns_answer *answer, pq_error *error)
{
    dns_query *question = dns_addresses(dial->peer->where.host);
    int64_t deadline = clock_steady() + patience;
    pq_status status = PQ_OK;
    while (status == PQ_OK && !dns_result(question) && clock_steady() < deadline)
        status = wait_until(dial, clock_steady() + DNS_POLL, error);
    const dns_answer *found = dns_result(question);
    *answer = found ? *found : (dns_answer){.failure = "the resolver does not answer"};
    dns_free(question);
    if (status == PQ_OK && answer->failure)
        return error_set(error, PQ_NOT_FOUND, "cannot resolve %s: %s; check the name, and DNS",
                         dial->peer->where.host, answer->failure);
    return status;
}

static pq_status check_not_ldm(const link_dial *dial, pq_status status, pq_error *error)
{
    if (!usw_caller_is_unanswered(dial->caller) ||
        ldm_sense(dial->peer, SUSPICIOUS, &(bool){0}) != PROTOCOL_LDM)
        return status;
    return error_set(
        error, PQ_INVALID,
        "it speaks LDM's protocol, not pqrelay's; add protocol=ldm, or --protocol ldm");
}

static pq_status await_welcome(link_dial *dial, pq_error *error)
{
    pq_status status;
    for (int64_t check_at = clock_steady() + SUSPICIOUS;;) {
        if ((status = dial_step(dial, error)) != PQ_OK)
            return status == PQ_NOT_FOUND ? check_not_ldm(dial, status, error) : status;
        if ((dial->welcome = usw_caller_welcome(dial->caller)))
            return PQ_OK;
        if (clock_steady() >= check_at) {
            check_at = USW_NEVER;
            status = check_not_ldm(dial, PQ_OK, error);
        }
        poll_set polled;
        poll_set_start(&polled, check_at);
        if (status != PQ_OK || (status = dial_wait(dial, &polled, error)) != PQ_OK)
            return status;
    }
}

static pq_status call_at(link_dial *dial, const usw_target *target, usw_message *hello,
                         pq_error *error)
{
    pq_status status = usw_caller_open(target, hello, clock_steady(), &dial->caller, error);
    if (status == PQ_OK)
        status = await_welcome(dial, error);
    if (status != PQ_OK)
        dial_hang_up(dial);
    return status;
}

static pq_status aim(const client_target *peer, usw_target *target, pq_error *error)
{
    *target = (usw_target){.port = peer->where.port, .curve = peer->key.set};
    memcpy(target->server_key, peer->key.bytes, USW_KEY_SIZE);
    memcpy(target->secret, peer->secret.bytes, USW_KEY_SIZE);
    return target->curve && !peer->secret.set ? usw_key_make(target->secret, error) : PQ_OK;
}

pq_status dial_call(link_dial *dial, usw_message *hello, pq_error *error)
{
    usw_target target;
    dns_answer answer;
    pq_status status = aim(dial->peer, &target, error);
    if (status == PQ_OK)
        status = dial_resolve(dial, usw_timeout_of(hello), &answer, error);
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
    if (dial->connected && clock_steady() - dial->connected >= STEADY)
        dial->pause = 0;
    dial->connected = 0;
    usw_caller_close(dial->caller);
    dial->caller = NULL;
    dial->welcome = NULL;
    dial->session = NULL;
}

pq_status dial_back_off(link_dial *dial, pq_error *error)
{
    dial->pause =
        MIN(MAX(dial->pause + dial->pause / 2, PAUSE_MIN), MAX(dial->pause_max, PAUSE_MAX));
    /* Subscribers that were cut off together should not all return together. */
    int64_t jitter = random_number() % (dial->pause / 2);
    return wait_until(dial, clock_steady() + dial->pause - jitter, error);
}

pq_status dial_finish(link_dial *dial, pq_status status, pq_error *error)
{
    dial_hang_up(dial);
    if (status != PQ_OK)
        error_prefix(error, "%s", endpoint_show(&dial->peer->where).text);
    return status;
}
