/* SUBSCRIBE and UNSUBSCRIBE. A subscription is a SEND line's: it only chooses the path that the
 * line's worker posts to, or pauses it, so a caller can make the relay reach no other host. */
#include "base/alloc.h"
#include "base/text.h"
#include "ngas/text.h"
#include "relay/common/log.h"
#include "relay/ngas_link/server/desk.h"
#include "relay/ngas_link/server/exchange.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <strings.h>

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

/* Any other path or parameter might be a command, which would run with this relay's rights. */
static bool only_archives(const char *target)
{
    const char *query = strchrnul(target, '?');
    char *path = must_format("%.*s", (int)(query - target), target);
    bool plain = ngas_is_among(path, "/ARCHIVE /QARCHIVE") &&
                 (!*query || (!strncmp(query, "?feed=", 6) && !strpbrk(query, "&;")));
    free(path);
    return plain;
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

static bool names(const config_line *line, const endpoint *where)
{
    return line->link.peer.port == where->port && !strcasecmp(line->link.peer.host, where->host);
}

/* First with `writes` false, to learn of a clash before anything is changed. */
static void change_line(desk *at, const config_line *line, subscription_change *change, bool writes)
{
    ngas_subscription old, *new = &change->wanted;
    bool active = ngas_index_subscription(at->index, line->cursor, &old) && !old.is_paused;
    bool same_id = !strcmp(old.id, new->id);
    bool concerns = change->where ? names(line, change->where) : active && same_id;
    change->lines += concerns;
    if (change->where && active)
        change->clashes |= concerns ? !same_id || strcmp(old.url, new->url) != 0 : same_id;
    old.is_paused = true;
    if (writes && concerns && !(change->where && active))
        ngas_index_subscribe(at->index, line->cursor, change->where ? new : &old);
}

static bool apply(exchange *asked, subscription_change *change)
{
    const config *settings = asked->settings;
    desk *at;
    pq_error error;
    if (desk_take(asked->server, settings, &at, &error) != PQ_OK)
        return exchange_fail(asked, &error);
    desk_write(at);
    for (int pass = 0; pass < 2 && !change->clashes; pass++)
        for (size_t i = 0; i < settings->line_count; i++)
            if (is_offered(asked, &settings->lines[i]))
                change_line(at, &settings->lines[i], change, pass);
    return desk_give(at, &error) == PQ_OK || exchange_fail(asked, &error);
}

static bool check_url(exchange *asked, ngas_subscription *wanted, endpoint *where)
{
    const char *host = strstr(wanted->url, ":/");
    host = host ? host + strspn(host, ":/") : wanted->url;
    if (host[strcspn(host, "@/?#")] == '@')
        return exchange_refuse(asked, NGAS_ILLEGAL,
                               "url has a user: put credentials= on the SEND line");
    if (!ngas_is_printable_ascii(wanted->url) || strchr(wanted->url, ' ') ||
        !parse_url(wanted, where))
        return exchange_refuse(asked, NGAS_ILLEGAL, "url is no http URL: %s", wanted->url);
    bool named = false;
    for (size_t i = 0; i < asked->settings->line_count; i++)
        named |= is_offered(asked, &asked->settings->lines[i]) &&
                 names(&asked->settings->lines[i], where);
    if (!named)
        return exchange_refuse(asked, NGAS_ILLEGAL,
                               "no SEND line with protocol=ngas names %s, with feeds that an ALLOW "
                               "line grants to %s",
                               endpoint_show(where).text, asked->who.address.text);
    return only_archives(wanted->target) || calls_from(asked, where->host) ||
           exchange_refuse(asked, NGAS_ILLEGAL,
                           "only %s itself may name a path but /ARCHIVE or /QARCHIVE, or a "
                           "parameter but feed",
                           where->host);
}

void subscribe_url(exchange *asked)
{
    endpoint where = {0};
    subscription_change change = {.where = &where};
    if (!read_subscription(asked, &change.wanted) || !check_url(asked, &change.wanted, &where) ||
        !apply(asked, &change))
        return;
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
        exchange_refuse(asked, "", "there is no such subscription: %s", change.wanted.id);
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
