#include "relay/client/ldm/fetch.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/io.h"
#include "base/random.h"
#include "base/text.h"
#include "relay/client/ldm/subscribe.h"
#include "relay/link/ldm/class.h"
#include "relay/link/ldm/receiver.h"

#include <stdlib.h>

static pq_status make_spec(const fetch_selection *wanted, bool notices, struct ldm_spec *spec,
                           pq_error *error)
{
    feed_set feeds;
    pq_status status = feed_set_parse(wanted->feeds ? wanted->feeds : "ANY", &feeds, error);
    if (status != PQ_OK)
        return status;
    if (!feeds.mask || (feeds.count && !feeds.others))
        return error_set(error, PQ_INVALID,
                         "LDM's protocol has only LDM's feeds, such as EXP: it cannot ask for %s",
                         wanted->feeds);
    spec->feeds = feeds.mask;
    const char *pattern = wanted->pattern && *wanted->pattern ? wanted->pattern : ".*";
    int length = snprintf(spec->pattern, sizeof spec->pattern, LDM_OWN_BRANCH "%s", random_number(),
                          pattern);
    if (notices || length > LDM_PATTERN_MAX)
        text_copy(spec->pattern, sizeof spec->pattern, pattern);
    return ldm_pattern_check(pattern, error);
}

static bool is_finished(const fetch_selection *wanted, const ldm_figures *figures)
{
    return figures->caught_up &&
           (!wanted->follow || (wanted->until && clock_wall() > wanted->until));
}

static pq_status receive(link_dial *dial, const fetch_selection *wanted,
                         const ldm_receiver_setup *setup, pq_error *error)
{
    ldm_receiver *receiver = ldm_receiver_new(setup);
    pq_status status = PQ_OK;
    while (status == PQ_OK) {
        status = ldm_receiver_step(receiver, clock_steady(), error);
        if (is_finished(wanted, ldm_receiver_figures(receiver))) {
            status = status == PQ_END ? PQ_OK : status;
            break;
        }
        poll_set polled;
        poll_set_start(&polled, USW_NEVER);
        ldm_receiver_poll_on(receiver, &polled);
        status = status == PQ_OK ? dial_wait(dial, &polled, error) : status;
    }
    ldm_receiver_free(receiver);
    return status == PQ_END ? error->status = PQ_NOT_FOUND : status;
}

pq_status ldm_fetch(link_dial *dial, const fetch_selection *wanted, const fetch_hooks *hooks,
                    usw_sink *sink, pq_position position, pq_error *error)
{
    ldm_class class = {.to = wanted->until ? wanted->until : LDM_TIME_END, .count = 1};
    ldm_place place =
        ldm_place_of(&position, wanted->since == INT64_MAX ? clock_wall() : wanted->since);
    ldm_place_ask(&place, &class);
    if (class.from > class.to) /* which an LDM would send backwards */
        return PQ_OK;
    selector *selection = NULL;
    ldm_connection connection = {.fd = -1};
    ldm_message call = {.version = 6,
                        .procedure = sink->notice ? LDM_NOTIFYME : LDM_FEEDME,
                        .class = &class,
                        .number = LDM_PRIMARY};
    pq_status status = make_spec(wanted, sink->notice, class.specs, error);
    if (status == PQ_OK)
        status = selector_add(&selection, wanted->feeds, wanted->pattern, NULL, 0, error);
    if (status == PQ_OK)
        status = ldm_subscribe(dial, &connection, &call, &(uint32_t){0}, error);
    if (status == PQ_OK && hooks->connected)
        hooks->connected(hooks->context, dial->peer->where.host);
    char *spool = must_format("%s/spool", temporary_folder());
    if (status == PQ_OK)
        status = receive(dial, wanted,
                         &(ldm_receiver_setup){.connection = &connection,
                                               .sink = sink,
                                               .sender = dial->peer->where.host,
                                               .selection = selection,
                                               .spool = spool,
                                               .timeout = ldm_timeout_of(dial->peer),
                                               .rate = &dial->peer->rate,
                                               .start = &place,
                                               .notices = sink->notice},
                         error);
    free(spool);
    selector_free(selection);
    ldm_connection_close(&connection);
    dial_hang_up(dial);
    return status;
}

pq_status ldm_ping(link_dial *dial, char name[PQ_ORIGIN_MAX + 1], pq_error *error)
{
    ldm_connection connection;
    pq_status status = ldm_dial(dial, &connection, error);
    if (status == PQ_OK)
        status = ldm_ask(dial, &connection, &(ldm_message){.version = 6}, error);
    ldm_connection_close(&connection);
    if (name)
        text_copy(name, PQ_ORIGIN_MAX + 1, dial->peer->where.host);
    return status;
}
