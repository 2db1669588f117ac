/* SUBSCRIBE and UNSUBSCRIBE. A subscription is a SEND line's: it only chooses the path that the
 * line's worker posts to, or pauses it. Only the line's own peer may do so, so a caller can neither
 * make the relay reach another host, nor stop or divert another's files. */
#include "base/alloc.h"
#include "base/text.h"
#include "ngas/text.h"
#include "relay/common/log.h"
#include "relay/ngas_link/server/desk.h"
#include "relay/ngas_link/server/exchange.h"

#include <curl/curl.h>
#include <stdlib.h>

#define LOOKUP_PATIENCE (5 * SECOND)

static bool is_offered(const exchange *asked, const config_line *line)
{
    return line->kind == CONFIG_SEND && line->protocol == PROTOCOL_NGAS &&
           admit_subscriber(asked, line);
}

static bool has_part(CURLU *url, CURLUPart which, char *to, size_t capacity)
{
    char *part = NULL;
    bool has = curl_url_get(url, which, &part, CURLU_DEFAULT_PORT) == CURLUE_OK;
    text_copy(to, capacity, has ? part : "");
    curl_free(part);
    return has;
}

static bool parse_url(ngas_subscription *wanted, endpoint *where)
{
    char scheme[8], host[sizeof where->host], port[8], query[sizeof wanted->target];
    CURLU *url = curl_url();
    bool sound = url && curl_url_set(url, CURLUPART_URL, wanted->url, 0) == CURLUE_OK &&
                 has_part(url, CURLUPART_SCHEME, scheme, sizeof scheme) &&
                 !strcmp(scheme, "http") && has_part(url, CURLUPART_HOST, host, sizeof host) &&
                 has_part(url, CURLUPART_PORT, port, sizeof port) &&
                 has_part(url, CURLUPART_PATH, wanted->target, sizeof wanted->target) &&
                 endpoint_parse(host, (uint16_t)strtoul(port, NULL, 10), where, NULL) == PQ_OK;
    if (sound && has_part(url, CURLUPART_QUERY, query, sizeof query)) {
        char *target = must_format("%s?%s", wanted->target, query);
        text_copy(wanted->target, sizeof wanted->target, target);
        free(target);
    }
    curl_url_cleanup(url);
    return sound;
}

static bool calls_from(const exchange *asked, const char *host)
{
    dns_query *question = dns_addresses(host);
    for (int64_t start = clock_steady();
         !dns_result(question) && server_pause(asked->server, start, LOOKUP_PATIENCE);)
        continue;
    const dns_answer *answer = dns_result(question);
    bool same = false;
    for (unsigned i = 0; answer && i < answer->count; i++)
        same |= !strcmp(answer->addresses[i].text, asked->who.address.text);
    dns_free(question);
    return same;
}

/* The default id is the URL up to its query. */
static bool read_subscription(exchange *asked, ngas_subscription *wanted)
{
    const char *url = exchange_parameter(asked, "url"),
               *id = exchange_parameter(asked, "subscr_id");
    *wanted = (ngas_subscription){.since = clock_wall()};
    if (!url && !id)
        return exchange_refuse(asked, NGAS_ILLEGAL, "url is missing");
    if ((url && strlen(url) >= sizeof wanted->url) || (id && strlen(id) >= sizeof wanted->id))
        return exchange_refuse(asked, NGAS_ILLEGAL, "url or subscr_id has over 1,023 bytes");
    text_copy(wanted->url, sizeof wanted->url, url ? url : "");
    text_copy(wanted->id, id ? sizeof wanted->id : strcspn(wanted->url, "?") + 1,
              id ? id : wanted->url);
    return true;
}

typedef struct subscription_change {
    const endpoint *where; /* NULL: it is to be paused */
    ngas_subscription wanted;
    unsigned lines; /* that it concerns */
    bool clashes;
} subscription_change;

/* First with `writes` false, to learn of a clash before anything is changed. */
static void change_line(desk *at, const config_line *line, subscription_change *change, bool writes)
{
    ngas_subscription old, *new = &change->wanted;
    bool active = ngas_index_subscription(at->index, line->cursor, &old) && !old.is_paused;
    bool same_id = !strcmp(old.id, new->id);
    bool concerns =
        change->where ? endpoints_equal(&line->link.peer, change->where) : active && same_id;
    change->lines += concerns;
    if (change->where && active)
        change->clashes |= concerns ? !same_id || strcmp(old.url, new->url) != 0 : same_id;
    old.is_paused = true;
    if (writes && concerns && !(change->where && active))
        ngas_index_subscribe(at->index, line->cursor, change->where ? new : &old);
}

/* Names are resolved first, since uploads wait while the desk writes. */
static bool apply(exchange *asked, subscription_change *change)
{
    const config *settings = asked->settings;
    bool *is_own = must_alloc(settings->line_count, sizeof *is_own);
    for (size_t i = 0; i < settings->line_count; i++)
        is_own[i] = is_offered(asked, &settings->lines[i]) &&
                    calls_from(asked, settings->lines[i].link.peer.host);
    desk *at;
    pq_error error;
    pq_status status = desk_take(asked->server, settings, &at, &error);
    if (status == PQ_OK) {
        desk_write(at);
        for (int pass = 0; pass < 2 && !change->clashes; pass++)
            for (size_t i = 0; i < settings->line_count; i++)
                if (is_own[i])
                    change_line(at, &settings->lines[i], change, pass);
        status = desk_give(at, &error);
    }
    free(is_own);
    return status == PQ_OK || exchange_fail(asked, &error);
}

static bool check_url(exchange *asked, ngas_subscription *wanted, endpoint *where)
{
    const char *host = strstr(wanted->url, ":/");
    host = host ? host + strspn(host, ":/") : wanted->url;
    if (host[strcspn(host, "@/?#")] == '@')
        return exchange_refuse(asked, NGAS_ILLEGAL,
                               "url has a user: put credentials= on the SEND line");
    return (ngas_is_printable_ascii(wanted->url) && !strchr(wanted->url, ' ') &&
            parse_url(wanted, where)) ||
           exchange_refuse(asked, NGAS_ILLEGAL, "url is no http URL: %s", wanted->url);
}

void subscribe_url(exchange *asked)
{
    endpoint where = {0};
    subscription_change change = {.where = &where};
    if (!read_subscription(asked, &change.wanted) || !check_url(asked, &change.wanted, &where) ||
        !apply(asked, &change))
        return;
    if (!change.lines) {
        exchange_refuse(asked, NGAS_ILLEGAL,
                        "%s may not subscribe %s: that takes a SEND line with protocol=ngas that "
                        "names it, an ALLOW line for its feeds, and a call from that host itself",
                        asked->who.address.text, endpoint_show(&where).text);
        return;
    }
    if (change.clashes) {
        exchange_report(asked, MHD_HTTP_CONFLICT,
                        (ngas_status){.code = "",
                                      .message = "another subscription has this id, or this host "
                                                 "and port: UNSUBSCRIBE it first"});
        return;
    }
    log_info("%s has subscribed %s", asked->who.address.text, endpoint_show(&where).text);
    exchange_succeed(asked, NULL, "", "Handled SUBSCRIBE command");
}

void unsubscribe_url(exchange *asked)
{
    subscription_change change = {0};
    if (!read_subscription(asked, &change.wanted) || !apply(asked, &change))
        return;
    if (!change.lines) {
        exchange_refuse(asked, "", "%s has no such subscription: %s", asked->who.address.text,
                        change.wanted.id);
        return;
    }
    log_info("%s has unsubscribed %s", asked->who.address.text, change.wanted.id);
    exchange_succeed(asked, NULL, "", "Handled UNSUBSCRIBE command");
}

static void write_subscription(const exchange *asked, const ngas_subscription *one,
                               ngas_table *table)
{
    ngas_cell_text(table, asked->server->name);
    ngas_cell_number(table, asked->listener->listen.address.port);
    ngas_cell_number(table, 1);
    ngas_cell_text(table, one->id);
    ngas_cell_text(table, one->url);
    ngas_cell_text(table, ngas_date(one->since).text);
    for (int unknown = 0; unknown < 3; unknown++)
        ngas_cell_text(table, NULL);
    ngas_cell_number(table, 1);
}

pq_status subscribe_list(exchange *asked, ngas_table *table, pq_error *error)
{
    desk *at;
    pq_status status = desk_take(asked->server, asked->settings, &at, error);
    if (status != PQ_OK)
        return status;
    for (size_t i = 0; i < asked->settings->line_count; i++) {
        const config_line *line = &asked->settings->lines[i];
        ngas_subscription one;
        if (is_offered(asked, line) && ngas_index_subscription(at->index, line->cursor, &one) &&
            !one.is_paused)
            write_subscription(asked, &one, table);
    }
    return desk_give(at, error);
}
