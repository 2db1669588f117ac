#include "relay/config/protocol.h"

#include "base/alloc.h"
#include "base/bytes.h"
#include "ldm/message.h"
#include "relay/config/directives.h"
#include "relay/config/ldm/home.h"

#include <stdlib.h>
#include <strings.h>

#define REFUSE(...) found_error(found, line->file, line->number, __VA_ARGS__)

#define NGAS_TIMEOUT (2 * MINUTE) /* as NGAS waits for its own subscribers */
#define NGAS_FEED "ngas.archive"

static const struct {
    const char *name;
    uint16_t port;
} protocols[] = {
    [PROTOCOL_USW] = {"usw", CONFIG_DEFAULT_PORT},
    [PROTOCOL_LDM] = {"ldm", LDM_PORT},
    [PROTOCOL_NGAS] = {"ngas", 7777},
};

pq_status protocol_parse(const char *text, link_protocol *protocol, pq_error *error)
{
    for (*protocol = COUNT_OF(protocols) - 1; *protocol; --*protocol)
        if (strcasecmp(text, protocols[*protocol].name) == 0)
            return PQ_OK;
    return error_set(error, PQ_INVALID, "unknown protocol \"%s\": use usw, ldm or ngas", text);
}

const char *protocol_name(link_protocol protocol)
{
    return protocols[protocol ? protocol : PROTOCOL_USW].name;
}

link_protocol protocol_settle(link_protocol given, link_protocol usual, endpoint *where)
{
    link_protocol protocol = given                     ? given
                             : where->port == LDM_PORT ? PROTOCOL_LDM
                             : usual                   ? usual
                                                       : PROTOCOL_USW;
    if (!where->port_given)
        where->port = protocols[protocol].port;
    return protocol;
}

static bool has_option(const config_line *line, const char *name)
{
    char *start = must_format("\n%s=", name);
    bool given = strstr(line->text, start);
    free(start);
    return given;
}

static void check_ldm_request(const config_line *line, findings *found)
{
    pq_error error;
    if (line->link.need_hold)
        REFUSE("hold=yes: nothing can hold an LDM's queue; leave it out, or use protocol=usw");
    if (!line->feed_set.mask || (line->feed_set.count && !line->feed_set.others))
        REFUSE("LDM's protocol has only LDM's feeds, such as EXP: it cannot ask for %s",
               line->feeds);
    if (line->pattern && ldm_pattern_check(line->pattern, &error) != PQ_OK)
        REFUSE("%s", error.message);
    if (line->link.timeout <= LDM_KEEP_ALIVE)
        found_warning(found, line->file, line->number,
                      "an idle LDM calls only every 30 s, so this timeout= will cut the link");
}

static bool asks_alike(const config_line *a, const config_line *b)
{
    return a->kind == CONFIG_REQUEST && a->protocol == PROTOCOL_LDM &&
           endpoints_equal(&a->link.peer, &b->link.peer) &&
           !strcmp(a->pattern ? a->pattern : ".*", b->pattern ? b->pattern : ".*");
}

/* An LDM would cut off one of two connections that ask for a feed by the same pattern. */
static uint32_t feeds_left_for(const config *settings, const config_line *line)
{
    uint32_t left = line->feed_set.mask;
    for (const config_line *earlier = settings->lines; earlier < line; earlier++)
        left &= asks_alike(earlier, line) ? ~earlier->link.ldm_feeds : FEED_ANY;
    return left;
}

static void settle_ldm_link(config_line *line, findings *found)
{
    config_link *link = &line->link;
    const char *unmet = link->key.set       ? "key=: LDM's protocol has no encryption"
                        : link->streams > 1 ? "streams=: LDM's protocol has one connection"
                        : link->compress    ? "compress=: LDM's protocol has no compression"
                        : link->share.of    ? "part=: an LDM cannot divide a feed"
                                            : NULL;
    if (unmet)
        REFUSE("%s; leave it out, or use protocol=usw", unmet);
    if (!has_option(line, "timeout"))
        link->timeout = LDM_TIMEOUT;
    if (line->kind == CONFIG_REQUEST)
        check_ldm_request(line, found);
    else if (!line->feed_set.mask && !line->ldm_feed)
        REFUSE("LDM has no feed such as %s: add ldm-feed=EXP, or another of its feeds",
               line->feeds);
}

static void check_plain_listener(const config *settings, const config_line *line, findings *found)
{
    const char *whose = line->protocol == PROTOCOL_LDM ? "LDM" : "NGAS";
    if (line->listen.plain)
        return;
    if (has_option(line, "plain"))
        REFUSE("plain=no: %s's protocol has no encryption; leave it out, or use protocol=usw",
               whose);
    else if (settings->key_file)
        found_warning(found, line->file, line->number,
                      "%s's protocol has no encryption, whatever KEY says: add plain=yes", whose);
}

static bool has_line_for(const config *settings, const config_line *listener, bool holds)
{
    for (const config_line *line = settings->lines; line < settings->lines + settings->line_count;
         line++)
        if ((holds ? line->hold.held : line->kind == CONFIG_ACCEPT) &&
            feed_sets_overlap(&line->feed_set, &listener->feed_set))
            return true;
    return false;
}

static void settle_ngas_listener(const config *settings, config_line *line, findings *found)
{
    check_plain_listener(settings, line, found);
    if (!line->feeds) {
        line->feeds = must_copy(NGAS_FEED);
        feed_set_parse(line->feeds, &line->feed_set, NULL);
    }
    if (!line->listen.unheld && has_line_for(settings, line, false) &&
        !has_line_for(settings, line, true))
        found_warning(found, line->file, line->number,
                      "no hold covers the feed %s, so uploads to it will be refused: add a "
                      "STORE or SEND line, or say unheld=yes",
                      line->feeds);
}

static void settle_ngas_link(config_line *line, findings *found)
{
    if (line->link.key.set || line->link.streams > 1 || line->link.compress)
        REFUSE("key=, streams= and compress= are not in NGAS's protocol: leave them out");
    if (!has_option(line, "timeout"))
        line->link.timeout = NGAS_TIMEOUT;
}

static void follow_home(const ldm_home *home, config_line *line, endpoint *where)
{
    if (!where->port_given)
        where->port = home->address.port;
    if (line->kind == CONFIG_REQUEST && !has_option(line, "from"))
        line->from = (config_from){FROM_AGO, (int64_t)home->time_offset * SECOND};
}

static void settle_line(const config *settings, config_line *line, findings *found)
{
    bool listens = line->kind == CONFIG_LISTEN;
    endpoint *where = listens ? &line->listen.address : &line->link.peer;
    line->protocol = protocol_settle(line->protocol, settings->protocol, where);
    if (line->protocol == PROTOCOL_NGAS && line->kind == CONFIG_REQUEST)
        REFUSE("protocol=ngas is for LISTEN and SEND: an NGAS server pushes its files");
    else if (line->protocol == PROTOCOL_NGAS && listens)
        settle_ngas_listener(settings, line, found);
    else if (line->protocol == PROTOCOL_NGAS)
        settle_ngas_link(line, found);
    else if (listens ? line->feeds || line->listen.users || line->listen.unheld
                     : line->link.credentials != NULL)
        REFUSE("%s for NGAS's protocol: add protocol=ngas",
               listens ? "feed=, users= and unheld= are" : "credentials= is");
    if (line->protocol != PROTOCOL_LDM) {
        if (line->ldm_feed)
            REFUSE("ldm-feed= is for a line that sends to LDMs: add protocol=ldm");
        return;
    }
    if (settings->home)
        follow_home(settings->home, line, where);
    if (line->kind == CONFIG_REQUEST)
        line->link.ldm_feeds = feeds_left_for(settings, line);
    if (listens)
        check_plain_listener(settings, line, found);
    else
        settle_ldm_link(line, found);
    /* So that a reload notices a change of PROTOCOL, or of a registry's port. */
    char *text =
        must_format("%s\nldm %u %x", line->text, where->port, listens ? 0 : line->link.ldm_feeds);
    free(line->text);
    line->text = text;
}

/* An LDM gives no name, so its hold would never move, and would stop the sources. */
static void check_holds(const config *settings, findings *found)
{
    const config_line *end = settings->lines + settings->line_count;
    unsigned spoken = 0;
    for (const config_line *line = settings->lines; line < end; line++)
        spoken |= line->kind == CONFIG_LISTEN ? 1U << line->protocol : 0;
    if (spoken & 1U << PROTOCOL_USW || !(spoken & 1U << PROTOCOL_LDM))
        return;
    for (const config_line *line = settings->lines; line < end; line++)
        if (line->kind == CONFIG_ALLOW && line->access.hold_for_count)
            REFUSE("hold-for=: no hold can be kept for an LDM; leave it out, or add a LISTEN line "
                   "with protocol=usw");
}

void config_settle_protocols(config *settings, findings *found)
{
    size_t kept = 0;
    for (size_t i = 0; i < settings->line_count; i++) {
        config_line *line = &settings->lines[kept];
        *line = settings->lines[i];
        if (line->kind == CONFIG_LISTEN || line->kind == CONFIG_REQUEST ||
            line->kind == CONFIG_SEND)
            settle_line(settings, line, found);
        if (line->kind == CONFIG_REQUEST && line->protocol == PROTOCOL_LDM && line->feed_set.mask &&
            !line->link.ldm_feeds) {
            found_warning(found, line->file, line->number,
                          "this line is ignored: earlier ones ask that LDM for all of it");
            config_line_free(line);
        } else {
            kept++;
        }
    }
    settings->line_count = kept;
    check_holds(settings, found);
}
