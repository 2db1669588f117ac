/* Reads the value of one operand or option. */
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "product/hasher.h"
#include "product/pattern.h"
#include "relay/common/path.h"
#include "relay/common/path_template.h"
#include "relay/config/bucket.h"
#include "relay/config/config.h"
#include "relay/config/options.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { NAME_BYTES = 63, STREAMS_MOST = 64, CHILDREN_MOST = 4096 };

static bool is(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

static pq_status keep(char **to, char *text)
{
    free(*to);
    *to = text;
    return PQ_OK;
}

pq_status name_check(const char *name, pq_error *error)
{
    bool fit = *name && strlen(name) <= NAME_BYTES && text_is_utf8(name);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        fit = fit && *c != ',' && *c != ' ' && !iscntrl(*c);
    if (fit)
        return PQ_OK;
    return error_set(error, PQ_INVALID,
                     "\"%s\" is not a name: use 1 to %d bytes of UTF-8, without blanks or commas",
                     name, NAME_BYTES);
}

static pq_status set_path(char **to, const char *text, const char *folder, pq_error *error)
{
    if (!*text || strlen(folder) + strlen(text) >= PATH_MAX - 1)
        return error_set(error, PQ_INVALID, "the path is %s", *text ? "too long" : "empty");
    return keep(to, path_resolve(folder, text));
}

static pq_status set_pattern(char **to, const char *text, pq_error *error)
{
    if (text[0] == '*')
        return error_set(error, PQ_INVALID,
                         "\"%s\" is a wildcard, not a pattern: write \".*\" for all, or "
                         "\"\\.fits$\" for an ending",
                         text);
    pattern *compiled;
    pq_status status = pattern_compile(text, 0, &compiled, error);
    if (status != PQ_OK)
        return status;
    pattern_free(compiled);
    return keep(to, must_copy(text));
}

static pq_status set_feeds(config_line *line, const char *text, bool single, pq_error *error)
{
    feed_name one;
    pq_status status = single ? feed_parse(text, &one, error) : PQ_OK;
    if (status == PQ_OK)
        status = feed_set_parse(text, &line->feed_set, error);
    return status == PQ_OK ? keep(&line->feeds, must_copy(text)) : status;
}

static pq_status set_ldm_feed(uint32_t *to, const char *text, pq_error *error)
{
    feed_name feed;
    pq_status status = feed_parse(text, &feed, error);
    if (status == PQ_OK && !(*to = feed.mask))
        return error_set(error, PQ_INVALID, "\"%s\" is not one of LDM's feeds, such as EXP", text);
    return status;
}

static pq_status set_peer(endpoint *to, const char *text, pq_error *error)
{
    pq_status status = endpoint_parse(text, CONFIG_DEFAULT_PORT, to, error);
    if (status == PQ_OK && is(to->host, "*"))
        return error_set(error, PQ_INVALID, "\"*\" is no host to connect to");
    for (char *c = to->host; *c && *c != '%'; c++)
        *c = (char)tolower((unsigned char)*c);
    return status;
}

static pq_status set_yes_no(bool *to, const char *text, pq_error *error)
{
    *to = is(text, "yes") || is(text, "true") || is(text, "on");
    if (*to || is(text, "no") || is(text, "false") || is(text, "off"))
        return PQ_OK;
    return error_set(error, PQ_INVALID, "\"%s\" is neither yes nor no", text);
}

static pq_status set_compress(bool *to, const char *text, pq_error *error)
{
    *to = is(text, "zstd");
    if (*to || is(text, "none") || is(text, "no"))
        return PQ_OK;
    return error_set(error, PQ_INVALID, "\"%s\" is neither zstd nor none", text);
}

static pq_status above_zero(pq_status status, const void *value, pq_error *error)
{
    if (status == PQ_OK && *(const uint64_t *)value == 0)
        return error_set(error, PQ_INVALID, "it must be more than zero");
    return status;
}

static pq_status set_bounded(unsigned *to, const char *text, unsigned most, pq_error *error)
{
    uint64_t count;
    if (parse_count(text, &count, NULL) != PQ_OK || count < 1 || count > most)
        return error_set(error, PQ_INVALID, "\"%s\" is not a number from 1 to %u", text, most);
    *to = (unsigned)count;
    return PQ_OK;
}

static pq_status set_mode(unsigned *to, const char *text, pq_error *error)
{
    unsigned long mode = strtoul(text, NULL, 8);
    if (text[strspn(text, "01234567")] || mode < 1 || mode > 0777)
        return error_set(error, PQ_INVALID, "\"%s\" is not permission bits in octal, such as 0644",
                         text);
    *to = (unsigned)mode;
    return PQ_OK;
}

static pq_status set_from(config_from *to, const char *text, pq_error *error)
{
    *to = (config_from){.kind = is(text, "oldest") ? FROM_OLDEST
                                : is(text, "now")  ? FROM_NOW
                                                   : FROM_AGO};
    if (to->kind != FROM_AGO || parse_duration(text, &to->ago, NULL) == PQ_OK)
        return PQ_OK;
    return error_set(error, PQ_INVALID, "\"%s\" is not oldest, now or a duration such as 2h", text);
}

/* Only letter case tells 10 minutes from 10 MiB. */
static pq_status set_hold_max(pq_hold *to, const char *text, pq_error *error)
{
    bool mebibytes = *text && text[strlen(text) - 1] == 'M';
    if (!mebibytes && parse_duration(text, &to->max_age, NULL) == PQ_OK)
        return above_zero(PQ_OK, &to->max_age, error);
    if (parse_size(text, &to->max_bytes, NULL) == PQ_OK)
        return above_zero(PQ_OK, &to->max_bytes, error);
    return error_set(error, PQ_INVALID,
                     "\"%s\" is neither a size, such as 50G, nor a duration, such as 2d", text);
}

static pq_status set_hold_for(config_access *to, const char *text, pq_error *error)
{
    for (;; text++) {
        size_t length = strcspn(text, ",");
        char *name = must_format("%.*s", (int)length, text);
        to->hold_for = must_resize(to->hold_for, to->hold_for_count + 1, sizeof *to->hold_for);
        to->hold_for[to->hold_for_count++] = name;
        if (!*name)
            return error_set(error, PQ_INVALID, "a name is missing: write a,b without blanks");
        if (to->hold_for_count > PQ_CURSORS)
            return error_set(error, PQ_INVALID, "a queue has room for %d holds", PQ_CURSORS);
        pq_status status = name_check(name, error);
        text += length;
        if (status != PQ_OK || !*text)
            return status;
    }
}

static pq_status set_confirm(config_confirm *to, const char *text, pq_error *error)
{
    if ((to->next_hop = is(text, "next-hop")))
        return PQ_OK;
    if (!text[strspn(text, "-0123456789")])
        return set_bounded(&to->archives, text, CONFIG_CONFIRM_MOST, error);
    for (;; text++) {
        if (to->name_count == CONFIG_CONFIRM_MOST)
            return error_set(error, PQ_INVALID, "name at most %d relays", CONFIG_CONFIRM_MOST);
        size_t length = strcspn(text, ",");
        const char *name = to->names[to->name_count++] = must_format("%.*s", (int)length, text);
        if (!*name || is(name, "next-hop"))
            return error_set(error, PQ_INVALID,
                             "write a number, next-hop, or names as a,b without blanks");
        pq_status status = name_check(name, error);
        text += length;
        if (status != PQ_OK || !*text)
            return status;
    }
}

pq_status field_set(const field *which, const char *text, const char *folder, void *target,
                    pq_error *error)
{
    void *to = (char *)target + which->offset;
    switch (which->type) {
    case FIELD_IGNORED:
        return PQ_OK;
    case FIELD_TEXT:
        return keep(to, must_copy(text));
    case FIELD_NAME:
        keep(to, must_copy(text));
        return name_check(text, error);
    case FIELD_PATH:
        return set_path(to, text, folder, error);
    case FIELD_ARCHIVE:
        return bucket_is_meant(text) ? bucket_parse_url(text, to, error)
                                     : set_path(to, text, folder, error);
    case FIELD_PATTERN:
        return set_pattern(to, text, error);
    case FIELD_LAYOUT:
        keep(to, must_copy(text));
        return path_template_check(text, error);
    case FIELD_FEEDS:
    case FIELD_FEED:
        return set_feeds(target, text, which->type == FIELD_FEED, error);
    case FIELD_HOST_RULE:
        return host_rule_parse(text, to, error);
    case FIELD_PEER:
        return set_peer(to, text, error);
    case FIELD_LISTENER:
        return endpoint_parse(text, CONFIG_DEFAULT_PORT, to, error);
    case FIELD_ADDRESS:
        return endpoint_parse(text, 0, to, error);
    case FIELD_YES_NO:
        return set_yes_no(to, text, error);
    case FIELD_COMPRESS:
        return set_compress(to, text, error);
    case FIELD_SIZE:
        return above_zero(parse_size(text, to, error), to, error);
    case FIELD_COUNT:
        return above_zero(parse_count(text, to, error), to, error);
    case FIELD_VERSIONS:
        *(uint64_t *)to = UINT64_MAX;
        if (is(text, "all") || parse_count(text, to, NULL) == PQ_OK)
            return PQ_OK;
        return error_set(error, PQ_INVALID, "\"%s\" is neither a number nor all", text);
    case FIELD_RATE:
        return timetable_parse(text, to, error);
    case FIELD_PART:
        return part_parse(text, to, error);
    case FIELD_DURATION:
        return parse_duration(text, to, error);
    case FIELD_PERIOD:
        return above_zero(parse_duration(text, to, error), to, error);
    case FIELD_RETRY:
        return parse_retry(text, to, error);
    case FIELD_STREAMS:
        return is(text, "auto") ? PQ_OK : set_bounded(to, text, STREAMS_MOST, error);
    case FIELD_CHILDREN:
        return set_bounded(to, text, CHILDREN_MOST, error);
    case FIELD_MODE:
        return set_mode(to, text, error);
    case FIELD_KEY:
        return key_parse(text, to, error);
    case FIELD_FROM:
        return set_from(to, text, error);
    case FIELD_HOLD_MAX:
        return set_hold_max(to, text, error);
    case FIELD_HOLD_FOR:
        return set_hold_for(to, text, error);
    case FIELD_CONFIRM:
        return set_confirm(to, text, error);
    case FIELD_DIGEST:
        return parse_digest_kind(text, to, error);
    case FIELD_SIGNING:
        return parse_signing(text, to, error);
    case FIELD_PROTOCOL:
        return protocol_parse(text, to, error);
    case FIELD_LDM_FEED:
        return set_ldm_feed(to, text, error);
    }
    abort();
}
